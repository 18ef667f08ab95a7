#include "daemon/store/account.h"

#include <inttypes.h>
#include <stdlib.h>

const struct allowance_type allowance_types[] = {
#define X(id, name, what, limit) { name, what, limit },
	ALLOWANCES(X)
#undef X
};

void accounts_init(struct accounts *accounts)
{
	*accounts = (struct accounts){ 0 };
	for (size_t i = 0; i < N_ALLOWANCES; i++)
		accounts->limits[i] = INT64_MAX;
}

int accounts_get(struct accounts *accounts, uid_t uid, struct account **accountp,
                 struct error *error)
{
	struct account *account = table_find(&accounts->table, &uid, sizeof(uid));

	if (!account) {
		account = calloc(1, sizeof(*account));
		if (!account)
			return error_no_memory(error);
		account->uid = uid;
		account->limits = accounts->limits;
		if (table_add(&accounts->table, &account->link, &account->uid, sizeof(uid), error) <
		    0) {
			free(account);
			return -1;
		}
	}
	*accountp = account;
	return 0;
}

void accounts_deinit(struct accounts *accounts)
{
	struct account *account;

	while ((account = table_first(&accounts->table))) {
		table_remove(&accounts->table, &account->link);
		free(account);
	}
}

bool account_has_room(const struct account *account, enum allowance allowance, uint64_t amount)
{
	return account->used[allowance] + amount <= account->limits[allowance];
}

int account_charge(struct account *account, enum allowance allowance, uint64_t amount,
                   struct error *error)
{
	if (!account_has_room(account, allowance, amount))
		return error_set(error, ERROR_LIMIT,
		                 "uid %u has reached the limit of %" PRIu64
		                 " %s (--user-limit %s=)",
		                 account->uid, account->limits[allowance],
		                 allowance_types[allowance].what, allowance_types[allowance].name);

	account->used[allowance] += amount;
	return 0;
}

void account_refund(struct account *account, enum allowance allowance, uint64_t amount)
{
	account->used[allowance] -= amount;
}
