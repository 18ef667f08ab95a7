/* The lines in which copies wait for their storages. */
#include "src/copy/order.h"

#include "tests/support/runner.h"

struct copy {
	struct ticket ticket;
	int n_starts;
};

static void count_start(struct ticket *ticket)
{
	CONTAINER_OF(ticket, struct copy, ticket)->n_starts++;
}

static void enter(struct order *order, struct copy *copy, uint64_t dst, uint64_t src)
{
	struct error error;

	*copy = (struct copy){ .ticket.start = count_start };
	ck_assert_int_eq(order_prepare(order, &error), 0);
	ck_assert_int_eq(order_enter(order, &copy->ticket, (uint64_t[]){ dst, src }, 2, &error), 0);
}

TEST(a_copy_starts_once_it_is_first_for_all_of_its_storages)
{
	struct order order = { 0 };
	struct copy a, b, both;

	enter(&order, &a, 1, 1);
	enter(&order, &b, 2, 3);
	enter(&order, &both, 1, 2);
	ck_assert_int_eq(a.n_starts, 1);
	ck_assert_int_eq(b.n_starts, 1);

	order_leave(&order, &a.ticket);
	ck_assert_int_eq(both.n_starts, 0);
	order_leave(&order, &b.ticket);
	ck_assert_int_eq(both.n_starts, 1);
	order_leave(&order, &both.ticket);
	ck_assert(!order_is_busy(&order, 1) && !order_is_busy(&order, 2));
}

/* The library may learn of a later copy's end before an earlier one's. */
TEST(the_oldest_ticket_stays_first_when_a_later_one_leaves)
{
	struct order order = { 0 };
	struct copy copies[3];
	struct error error;

	enter(&order, &copies[0], 1, 2);
	ck_assert_int_eq(order_prepare(&order, &error), 0);
	ck_assert_ptr_eq(order_first(&order, 2), &copies[0].ticket);
	ck_assert_ptr_null(order_first(&order, 3));

	enter(&order, &copies[1], 2, 3);
	enter(&order, &copies[2], 2, 3);
	order_leave(&order, &copies[1].ticket);
	ck_assert_ptr_eq(order_first(&order, 2), &copies[0].ticket);
	ck_assert_ptr_eq(order_first(&order, 3), &copies[2].ticket);
	ck_assert_int_eq(copies[2].n_starts, 0);

	order_leave(&order, &copies[0].ticket);
	ck_assert_int_eq(copies[2].n_starts, 1);
	order_leave(&order, &copies[2].ticket);
	ck_assert_ptr_null(order_first(&order, 2));
}
