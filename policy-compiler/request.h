/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The one spelling of an HTTP path, and patterns of requests: "METHOD /path". The method `*` is
 * any. A segment `*` is any one that is not empty and has no encoded slash. A last segment `**` is
 * all that follows the slash before it.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

#define REQUEST_PATH_MAX 8192

/* These two append the normal form to `out` and return NULL, or else say what is wrong. */
const char *request_path_normalise(const char *path, size_t size, struct buffer *out);
const char *request_pattern_normalise(const char *text, struct buffer *out);
void request_percent_decode(const char *text, size_t size, struct buffer *out);

/* The rest take normal forms. */

/* For a pattern that grants: whether it matches however a server reads the path. */
bool request_matches(const char *pattern, const char *method, const char *path);
/*
 * For a pattern that holds back: whether it matches as some server reads the path, one that ignores
 * letter case or a last slash, or that decodes before it routes.
 */
bool request_may_match(const char *pattern, const char *method, const char *path);
/* Appends the pattern that matches just what both do. False, and nothing, if no request does. */
bool request_pattern_meet(const char *a, const char *b, struct buffer *out);
/* Whether `wide` matches all that `narrow` does. */
bool request_pattern_covers(const char *wide, const char *narrow);
/* Whether its method is GET or HEAD. */
bool request_pattern_only_reads(const char *pattern);
