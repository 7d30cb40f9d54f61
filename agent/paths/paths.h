/* SPDX-License-Identifier: Apache-2.0 */
/* Where the program's parts are, found from its own place: the same in a build tree and installed.
 */
#pragma once

const char *paths_program(void);
const char *paths_lib_dir(void); /* plugins/, and the helper programs */
const char *paths_profile_dir(void);
/* Where systemd has put the service's credential of that name. The caller frees it. */
char *paths_service_credential(const char *name);
