/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/reference_names.h"

static const struct reference_names none;

static const struct reference_names snp = {
	.registers = { { "measurement", 48, false },
	               { "host_data", 32, false },
	               { "id_key_digest", 48, false },
	               { "author_key_digest", 48, false },
	               { "family_id", 16, false },
	               { "image_id", 16, false },
	               { "policy", 8, false },
	               { "vmpl", 1, false },
	               { "platform_info", 8, true },
	               { "mitigations", 8, true },
	               { "chip_id", 64, true } },
	.levels = { { "fmc", 1, false },
	            { "bootloader", 1, false },
	            { "tee", 1, false },
	            { "snp", 1, false },
	            { "microcode", 1, false },
	            { "guest", 4, false } },
};

static const struct reference_names tdx = {
	.registers = { { "mrtd", 48, false },
	               { "rtmr0", 48, false },
	               { "rtmr1", 48, false },
	               { "rtmr2", 48, false },
	               { "rtmr3", 48, false },
	               { "mrconfigid", 48, false },
	               { "mrowner", 48, false },
	               { "mrownerconfig", 48, false },
	               { "mrservicetd", 48, false },
	               { "td_attributes", 8, false },
	               { "xfam", 8, false },
	               { "mrseam", 48, true },
	               { "fmspc", 6, true },
	               { "ppid", 16, true } },
	.levels = { { "module", 1, false },    { "module_major", 1, false },
	            { "microcode", 1, false }, { "qe", 2, false },
	            { "pce", 2, false },       { "evaluation", 4, false },
	            { "cpu1", 1, false },      { "cpu2", 1, false },
	            { "cpu3", 1, false },      { "cpu4", 1, false },
	            { "cpu5", 1, false },      { "cpu6", 1, false },
	            { "cpu7", 1, false },      { "cpu8", 1, false },
	            { "cpu9", 1, false },      { "cpu10", 1, false },
	            { "cpu11", 1, false },     { "cpu12", 1, false },
	            { "cpu13", 1, false },     { "cpu14", 1, false },
	            { "cpu15", 1, false },     { "cpu16", 1, false } },
};

static const struct reference_names nitro = {
	.registers = { { "pcr0", 48, false },  { "pcr1", 48, false },  { "pcr2", 48, false },
	               { "pcr3", 48, true },   { "pcr4", 48, true },   { "pcr5", 48, false },
	               { "pcr6", 48, false },  { "pcr7", 48, false },  { "pcr8", 48, false },
	               { "pcr9", 48, false },  { "pcr10", 48, false }, { "pcr11", 48, false },
	               { "pcr12", 48, false }, { "pcr13", 48, false }, { "pcr14", 48, false },
	               { "pcr15", 48, false }, { "pcr16", 48, false }, { "pcr17", 48, false },
	               { "pcr18", 48, false }, { "pcr19", 48, false }, { "pcr20", 48, false },
	               { "pcr21", 48, false }, { "pcr22", 48, false }, { "pcr23", 48, false },
	               { "pcr24", 48, false }, { "pcr25", 48, false }, { "pcr26", 48, false },
	               { "pcr27", 48, false }, { "pcr28", 48, false }, { "pcr29", 48, false },
	               { "pcr30", 48, false }, { "pcr31", 48, false } },
};

const struct reference_names *reference_names_of(Attest__Platform platform)
{
	switch (platform) {
	case ATTEST__PLATFORM__PLATFORM_SNP:
		return &snp;
	case ATTEST__PLATFORM__PLATFORM_TDX:
		return &tdx;
	case ATTEST__PLATFORM__PLATFORM_NITRO:
		return &nitro;
	default:
		return &none;
	}
}
