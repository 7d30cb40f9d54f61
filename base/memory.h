/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/*
 * Gives the kernel back the pages of freed heap, and of the stack that deeper calls have left. For
 * the main thread of a process that has done its setting up, and will now mostly wait.
 */
void memory_give_back(void);
