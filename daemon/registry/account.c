#include "daemon/registry/account.h"

#include <stdlib.h>

int accounts_get(struct accounts *accounts, uid_t uid, struct account **accountp,
                 struct error *error)
{
	struct account *account = table_find(&accounts->table, &uid, sizeof(uid));

	if (!account) {
		account = calloc(1, sizeof(*account));
		if (!account)
			return error_no_memory(error);
		account->uid = uid;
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
