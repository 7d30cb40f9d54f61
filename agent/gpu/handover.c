/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/handover.h"

#include "base/alloc.h"
#include "base/cleanup.h"

static void tell(const struct handover *handover, const struct loan *loan, const char *action,
                 const char *detail)
{
	Corpoclaw__DeviceUse use = CORPOCLAW__DEVICE_USE__INIT;

	use.action = (char *)action;
	use.address = (char *)loan->address.text;
	use.model = (char *)loan->model;
	use.driver = (char *)loan->functions[0].driver.text;
	use.detail = (char *)detail;
	handover->tell(handover->context, loan, &use);
}

static struct sysfs_text this_boot(void)
{
	return sysfs_read("/proc/sys/kernel/random/boot_id");
}

static struct sysfs_text override_of(const char *address)
{
	struct sysfs_text override = sysfs_read(PCI_DEVICES "/%s/driver_override", address);

	return strcmp(override.text, "(null)") ? override : (struct sysfs_text){};
}

void loan_begin(struct loan *loan, const struct card *card, enum gpu_mechanism mechanism,
                const char *sandbox, const char *tenant)
{
	*loan = (struct loan){ .address = card->functions[0].address,
		               .boot_id = this_boot(),
		               .mechanism = mechanism,
		               .function_count = mechanism == GPU_VFIO ? card->function_count : 1 };
	snprintf(loan->sandbox.text, sizeof(loan->sandbox.text), "%s", sandbox);
	snprintf(loan->tenant, sizeof(loan->tenant), "%s", tenant);
	snprintf(loan->model, sizeof(loan->model), "%s", card->model);
	for (size_t i = 0; i < loan->function_count; i++) {
		const struct pci_function *function = &card->functions[i];

		loan->functions[i] = (struct loan_function){ function->address, function->driver,
			                                     override_of(function->address.text) };
	}
}

static struct sysfs_text driver_of(const char *address)
{
	return sysfs_link(PCI_DEVICES "/%s/driver", address);
}

/* Does only what is left to do. An empty `driver` is none. */
static int move_function(const char *address, const char *driver, const char *override,
                         struct error *err)
{
	struct sysfs_text present = driver_of(address);
	int r = 0;

	/* First, so that no other driver can take it in between. */
	if (strcmp(override_of(address).text, override) != 0)
		r = sysfs_write(override, err, PCI_DEVICES "/%s/driver_override", address);
	if (r < 0 || !strcmp(present.text, driver))
		return r;
	if (*present.text)
		r = sysfs_write(address, err, PCI_BUS "/drivers/%s/unbind", present.text);
	/* A driver that was unloaded meanwhile finds the device when it is loaded again. */
	if (r < 0 || !*driver || !sysfs_has(PCI_BUS "/drivers/%s", driver))
		return r;
	return sysfs_write(address, err, PCI_BUS "/drivers/%s/bind", driver);
}

/* The GPU comes last, since the drivers of the other functions depend on it. */
static int bind_to_vfio(const struct loan *loan, struct error *err)
{
	for (size_t i = loan->function_count; i--;) {
		const char *address = loan->functions[i].address.text;
		int r = move_function(address, VFIO_DRIVER, VFIO_DRIVER, err);

		if (r < 0)
			return r;
		if (strcmp(driver_of(address).text, VFIO_DRIVER) != 0)
			return error_set(err, ENODEV, VFIO_DRIVER " did not take %s", address);
	}
	return 0;
}

static int restore_drivers(const struct loan *loan, struct error *err)
{
	int first = 0;

	for (size_t i = 0; i < loan->function_count; i++) {
		const struct loan_function *function = &loan->functions[i];
		int r = move_function(function->address.text, function->driver.text,
		                      function->override.text, first ? NULL : err);

		first = first ?: r;
	}
	return first;
}

static int advance(const struct handover *handover, struct loan *loan, enum loan_stage stage,
                   struct error *err)
{
	loan->stage = stage;
	return loan_write(handover->state_dir, loan, err);
}

/* If that cannot be written, the record as it was makes the agent try again. */
static int withhold(const struct handover *handover, struct loan *loan, const char *what,
                    struct error *err)
{
	snprintf(loan->withheld, sizeof(loan->withheld), "%s: %.400s", what, err->message);
	loan_write(handover->state_dir, loan, NULL);
	tell(handover, loan, "withhold", loan->withheld);
	return error_set(err, EIO,
	                 "the GPU %s is withheld, as %s; `sudo corpoclaw gpu clear %s` tries again",
	                 loan->address.text, loan->withheld, loan->address.text);
}

static int reset(const struct handover *handover, struct loan *loan, const char *when,
                 struct error *err)
{
	_cleanup_(card_free) struct card card = {};
	_cleanup_free_ char *detail = NULL;
	int r = card_read(loan->address.text, &card)
	                ? 0
	                : error_set(err, ENODEV, "it has left the bus");

	/* Someone may have moved it by hand, and a reset would pull it from under their driver. */
	for (size_t i = 0; !r && i < card.function_count; i++) {
		const struct pci_function *function = &card.functions[i];

		if (*function->driver.text && strcmp(function->driver.text, VFIO_DRIVER) != 0)
			r = error_set(err, EBUSY, "%s has taken %s, and has to be unbound first",
			              function->driver.text, function->address.text);
	}
	if (r < 0 || card_reset(&card, err) < 0)
		return withhold(handover, loan, "its reset failed", err);
	detail = xasprintf("%s; methods: %s", when, card_reset_methods(&card).text);
	tell(handover, loan, "reset", detail);
	return 0;
}

int handover_lend(const struct handover *handover, struct loan *loan, struct error *err)
{
	int r = advance(handover, loan, LOAN_TAKING, err);

	if (r < 0)
		return r;
	if (loan->mechanism == GPU_VFIO) {
		tell(handover, loan, "bind", "to " VFIO_DRIVER);
		r = bind_to_vfio(loan, err) ?: advance(handover, loan, LOAN_BOUND, err);
		if (r < 0) {
			loan->stage = LOAN_TAKING;
			handover_return(handover, loan, &(struct error){});
			return error_wrap(err, r, "cannot take the GPU %s", loan->address.text);
		}
		r = reset(handover, loan, "before the loan", err);
	}
	if (!r)
		tell(handover, loan, "lend", gpu_mechanism_name(loan->mechanism));
	return r;
}

static int close_loan(const struct handover *handover, const struct loan *loan, const char *how,
                      struct error *err)
{
	tell(handover, loan, "return", how);
	return loan_remove(handover->state_dir, loan->address.text, err);
}

/* VFIO's unbind would wait for such a process without end, and a reset would hit it. */
static int check_unused(const struct loan *loan, struct error *err)
{
	_cleanup_(card_free) struct card card = {};
	struct card_user user;

	if (card_read(loan->address.text, &card) &&
	    !strcmp(card.functions[0].driver.text, VFIO_DRIVER) &&
	    card_find_user(&card, GPU_VFIO, &user))
		return error_set(err, EBUSY, "the GPU %s goes back once process %d has closed it",
		                 loan->address.text, user.pid);
	return 0;
}

int handover_return(const struct handover *handover, struct loan *loan, struct error *err)
{
	int r;

	if (loan->mechanism == GPU_NVPROXY)
		return close_loan(handover, loan, "not reset: the host's driver kept it", err);
	if (strcmp(loan->boot_id.text, this_boot().text) != 0)
		return close_loan(handover, loan, "the host has restarted since", err);
	r = check_unused(loan, err);
	if (r < 0)
		return r;
	if (loan->stage == LOAN_BOUND) {
		r = reset(handover, loan, "after the loan", err);
		if (r < 0)
			return r;
		/* A full disk must not keep it. At worst, a crash then leaves it withheld. */
		advance(handover, loan, LOAN_RESTORING, NULL);
	}
	if (restore_drivers(loan, err) < 0)
		return withhold(handover, loan, "its driver did not take it back", err);
	return close_loan(handover, loan, "", err);
}
