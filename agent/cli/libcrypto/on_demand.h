/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Loading libcrypto costs a process 400 KiB of its own and about a millisecond, and a usual run
 * needs only SHA-256 of it. So the program loads the library itself, by one of these two.
 */
#pragma once

/* Now. The process ends if that fails, as it would under the dynamic loader. */
void libcrypto_load(void);
/*
 * At the first call of any of its functions. That call has to come under the present root, and in
 * a child before confine_process(); OPENSSL_init_crypto() will do.
 */
void libcrypto_defer(void);
