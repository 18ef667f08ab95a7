/*
 * A channel's protocol, for the model checker spin. check.sh runs it. Each inline has the name of
 * the C function whose steps it takes, in src/channel, client/channel or daemon/store/channel.c.
 *
 * Memory is assumed to be sequentially consistent, so this says nothing about the C code's weaker
 * memory orders. A step has at most one load, store or system call that another process can see.
 * No sleep has a time-out, so a wake that is lost stays lost.
 *
 * Left out: the daemon's death, failed system calls, GPU claims, a second thread in a process (and
 * so the count in the wake word, and the bells), a second open claim, and a place's second reader.
 */

/* The bounds: up to 2 readers and 3 slots. */
#ifndef N_READERS
#define N_READERS 2
#endif
#ifndef N_SLOTS
#define N_SLOTS 2
#endif
#ifndef N_FRAMES
#define N_FRAMES 3
#endif

/* What may happen. Each is off unless it is defined as 1. */
#ifndef DROPS /* drop_oldest, not block */
#define DROPS 0
#endif
#ifndef DISCARDS /* the writer may fill a slot and not commit it */
#define DISCARDS 0
#endif
#ifndef KEEPS /* a reader may hold frames while it takes others, and may stall for good */
#define KEEPS 0
#endif
#ifndef LATE /* the last reader joins at any time */
#define LATE 0
#endif
#ifndef AWAITS /* the writer begins by waiting for all the readers */
#define AWAITS 0
#endif
#ifndef PASSER /* the roster's number rises once more, as if another reader had gone */
#define PASSER 0
#endif
#ifndef LEAVES /* a reader may close early */
#define LEAVES 0
#endif
#ifndef READERS_DIE
#define READERS_DIE 0
#endif
#ifndef WRITER_DIES /* and a successor may come */
#define WRITER_DIES 0
#endif
/* Without these two, that side goes on just when it can, as if it were spinning. */
#ifndef READERS_SLEEP
#define READERS_SLEEP 0
#endif
#ifndef WRITER_SLEEPS
#define WRITER_SLEEPS 0
#endif

/* Each MUTANT_ macro below breaks one step on purpose. The search must then find a fault. */

#define N_ORDERED (N_SLOTS <= 2 -> N_SLOTS : 4)
#define NO_SLOT 255
#define NO_MORE 255
#define JUNK 255
#define WAKE_FUTEX 1
#define WAKE_LINE 2
#define WAKE_WAYS 3

#define BIT(i) (1 << (i))
#define HAS(set, i) (((set) >> (i)) & 1)
#define MIN(a, b) ((a) < (b) -> (a) : (b))
#define MAX(a, b) ((a) > (b) -> (a) : (b))
#define ALL_READERS (BIT(N_READERS) - 1)
#define EARLY_READERS (BIT(N_READERS - LATE) - 1)

/*
 * Each process is one atomic block, so that its private work costs no states. It lets the others
 * run at each STEP, which must come before every access to something that they may change or read.
 * That works because a rendezvous ends its sender's atomicity.
 */
chan turn = [0] of { bit };
#define STEP turn ! 0
#define LOAD(load) STEP; load

/*
 * A process may die after each store. The others cannot tell that from a death after any of the
 * loads that follow, since its line ends at some later time.
 */
#define STORE(store) STEP; store; if :: may_die -> goto died :: true fi

/*
 * The ring. The two numbers are only ever compared with an earlier copy, so each is modelled by
 * whether it has risen since. Sets of readers or slots are bit masks.
 */
bool roster_number_is_new;
byte wait_number_is_new; /* to these readers */
bool is_closed;
byte header_n_frames;
byte roster = EARLY_READERS;
byte order_stamp[4], order_slot[4]; /* an entry's two parts go in one step */
byte state_stamp[N_SLOTS];
byte first_half[N_SLOTS], second_half[N_SLOTS]; /* a frame's elements are its stamp */

typedef ring_cursor {
	byte wake, next, n_dropped, held
};
ring_cursor cursor[N_READERS];
byte is_admitted = EARLY_READERS;

/* The kernel. */
chan mailbox = [N_READERS] of { byte };
byte in_futex;                       /* readers that sleep there */
byte line_to_reader, line_to_writer; /* readers' lines that have wakes in them */
byte line_has_ended;
bool own_line_has_wake, own_line_has_ended; /* the writer's, to the daemon */

/* The daemon's. */
byte admitted = EARLY_READERS;
bool writer_asks_to_join, writer_is_admitted;

/* The truth, for the assertions only. */
byte n_committed;
byte sleeping_readers;
mtype = { FOR_READERS, FOR_SLOT };
mtype writer_sleeps;

#define HAS_FRAME(next) (order_stamp[(next) % N_ORDERED] > (next))

/* Whether a claim could succeed. */
#define LETS_GO(r, s) (r >= N_READERS || !HAS(roster & ~line_has_ended, r) || \
	!HAS(cursor[r % N_READERS].held, s) && \
	(DROPS || state_stamp[s % N_SLOTS] <= cursor[r % N_READERS].next))
#define IS_SPARE(s) (s < N_SLOTS && LETS_GO(0, s) && LETS_GO(1, s))
#define HAS_SPARE_SLOT (IS_SPARE(0) || IS_SPARE(1) || IS_SPARE(2))
#define IS_POSSIBLE(want) \
	(want == FOR_SLOT && HAS_SPARE_SLOT || want == FOR_READERS && is_admitted == ALL_READERS)

/* For each reader r in a set. */
#define FOR_EACH(set, body) \
	for (r : 0 .. N_READERS - 1) { if :: HAS(set, r) -> body :: else fi }; r = 0

/* ring.c */

inline ring_cursor_wake(r, extra_ways)
{
#if READERS_SLEEP
	STEP;
	if
	:: cursor[r].wake | extra_ways ->
		STORE(ways = cursor[r].wake | extra_ways; cursor[r].wake = 0);
		if
		:: ways & WAKE_FUTEX -> STORE(in_futex = in_futex & ~BIT(r))
		:: else
		fi;
		if
		:: ways & WAKE_LINE -> STORE(line_to_reader = line_to_reader | BIT(r))
		:: else
		fi;
		ways = 0
	:: else
	fi
#else
	skip
#endif
}

/* ring_writer.c */

#define LIST_DELETE(list, length, index) \
	length--; \
	for (k : index .. length - 1) { list[k] = list[k + 1] }; \
	list[length] = 0; k = 0

#define LIST_INSERT(list, length, index, item) \
	for (k : 1 .. length - index) { list[length - k + 1] = list[length - k] }; \
	list[index] = item; length++; k = 0

inline make_free(index)
{
	d_step {
		free[n_free] = committed[index];
		n_free++;
		slot_stamp[committed[index]] = 0;
		LIST_DELETE(committed, n_listed, index)
	}
}

/* Nobody else stores to the order or the stamps, so one step may have several loads of them. */
inline ring_writer_init()
{
	d_step {
		for (i : 0 .. N_ORDERED - 1) {
			n_frames = MAX(n_frames, order_stamp[i])
		}
		i = 0
	}
	STORE(header_n_frames = n_frames);
	for (slot : 0 .. N_SLOTS - 1) {
		if
		:: state_stamp[slot] > n_frames -> STORE(state_stamp[slot] = 0)
		:: else
		fi;
		d_step {
			slot_stamp[slot] = state_stamp[slot];
			do
			:: i < n_listed && slot_stamp[committed[i]] <= slot_stamp[slot] -> i++
			:: else -> break
			od;
			LIST_INSERT(committed, n_listed, i, slot);
			i = 0
		}
#ifdef MUTANT_UNSTAMPED_IS_FREE
		if
		:: slot_stamp[slot] == 0 ->
			do
			:: committed[i] != slot -> i++
			:: else -> break
			od;
			make_free(i);
			i = 0
		:: else
		fi
#endif
	}
	slot = NO_SLOT
}

inline is_held(number)
{
	FOR_EACH((held -> 0 : listeners), LOAD(held = HAS(cursor[r].held, number)))
}

inline reclaim()
{
	n_passed = n_frames;
	FOR_EACH(listeners, LOAD(n_passed = MIN(n_passed, cursor[r].next)));
	do
	:: i < n_listed && slot_stamp[committed[i]] <= n_passed ->
		is_held(committed[i]);
		if
		:: held -> held = false; i++
		:: else -> make_free(i)
		fi
	:: else -> i = 0; n_passed = 0; break
	od
}

inline drop_oldest()
{
	do
	:: i < n_listed ->
		is_held(committed[i]);
		if
		:: !held ->
			STORE(state_stamp[committed[i]] = 0);
#ifndef MUTANT_NO_SECOND_LOOK
			is_held(committed[i]);
#endif
			if
			:: !held -> make_free(i); break
			:: else -> STORE(state_stamp[committed[i]] = slot_stamp[committed[i]])
			fi
		:: else
		fi;
		held = false;
		i++
	:: else -> break
	od;
	i = 0
}

inline ring_writer_look_ahead()
{
	if
	:: n_free == 0 && is_whole -> reclaim()
	:: else
	fi
}

inline ring_writer_claim()
{
	ring_writer_look_ahead();
	if
	:: DROPS && n_free == 0 && is_whole -> drop_oldest()
	:: else
	fi;
	if
	:: n_free > 0 ->
		STORE(d_step {
			slot = free[0];
			LIST_DELETE(free, n_free, 0);
			state_stamp[slot] = 0
		})
	:: else
	fi
}

inline ring_writer_commit()
{
	STORE(state_stamp[slot] = n_frames + 1);
	STORE(d_step {
		assert(n_frames == n_committed);
		order_stamp[n_frames % N_ORDERED] = n_frames + 1;
		order_slot[n_frames % N_ORDERED] = slot;
		n_committed++
	});
	STORE(d_step {
		n_frames++;
		header_n_frames = n_frames;
		slot_stamp[slot] = n_frames;
		committed[n_listed] = slot;
		n_listed++;
		slot = NO_SLOT
	})
}

inline ring_writer_discard()
{
	d_step { LIST_INSERT(free, n_free, 0, slot); slot = NO_SLOT }
}

inline ring_writer_ask_for_wake()
{
#if WRITER_SLEEPS
	STORE(wait_number_is_new = ALL_READERS)
#else
	skip
#endif
}

/* audience.c */

inline read_letters()
{
	do
	:: STEP;
		if
		:: mailbox ? r ->
			listeners = listeners | BIT(r) & ~known;
			known = known | BIT(r);
			r = 0
		:: empty(mailbox) -> break
		fi
	od
}

inline read_lines()
{
	LOAD(listeners = listeners & ~line_has_ended; events = listeners & line_to_writer);
	FOR_EACH(events, STORE(line_to_writer = line_to_writer & ~BIT(r)));
	events = 0
}

inline audience_update()
{
	LOAD(roster_number_is_new = false);
	read_letters();
	read_lines();
	is_whole = true;
	FOR_EACH(~known, LOAD(is_whole = is_whole && !HAS(roster, r)));
	if
	:: !is_whole -> STORE(own_line_has_wake = true)
	:: else
	fi
}

#define AUDIENCE_IS_CURRENT (is_whole && !roster_number_is_new)

inline audience_wake()
{
	FOR_EACH(listeners, ring_cursor_wake(r, 0))
}

/* writer.c */

inline wake_readers()
{
	STEP;
	if
	:: !AUDIENCE_IS_CURRENT -> audience_update()
	:: else
	fi;
	audience_wake()
}

/* An update takes the readers' answers from their lines, so they must be asked again. */
inline try_slot()
{
	STEP;
	if
	:: !AUDIENCE_IS_CURRENT ->
		audience_update();
#ifndef MUTANT_NO_ASK_AFTER_UPDATE
		ring_writer_ask_for_wake()
#endif
	:: else
	fi;
	ring_writer_claim();
	must_wait = slot == NO_SLOT
}

inline try_readers()
{
	must_wait = listeners != ALL_READERS;
	FOR_EACH(listeners, LOAD(must_wait = must_wait || !HAS(is_admitted, r)))
}

inline try_want()
{
	if
#if AWAITS
	:: want == FOR_READERS -> try_readers()
#endif
	:: want == FOR_SLOT -> try_slot()
	fi
}

/* await(), sleep_until() and try_before_sleep(). A writer that is not whole has a timer set. */
inline await()
{
	do
	:: try_want();
		if
		:: !must_wait -> has_asked = false; break
		:: must_wait && WRITER_SLEEPS && !has_asked -> must_wait = false; has_asked = true
		:: else ->
			must_wait = false;
			writer_sleeps = want;
			STEP;
#if WRITER_SLEEPS
			!is_whole || len(mailbox) > 0 ||
				listeners & (line_to_writer | line_has_ended);
#else
			!is_whole || IS_POSSIBLE(want);
#endif
			writer_sleeps = 0
		fi;
		audience_update();
		ring_writer_ask_for_wake()
	od
}

/* The claimed slot is the only one that a writer fills. */
inline fill(value)
{
	STORE(first_half[slot] = value);
	STORE(second_half[slot] = value)
}

#define SPOIL_IF_UNCOMMITTED(half) half = (half > n_committed -> JUNK : half)

active proctype writer()
{
	bool may_die = WRITER_DIES;
	byte n_frames, slot_stamp[N_SLOTS];
	byte free[N_SLOTS], n_free, committed[N_SLOTS], n_listed;
	byte known, listeners; /* the readers whose letters have come, and those not dismissed */
	bool is_whole;
	mtype want;
	bool held, must_wait, has_asked;
	byte slot, n_passed, events, ways, i, k, r;

join:
	atomic {
		STEP;
		writer_asks_to_join = true;
		!writer_asks_to_join;
		ring_writer_init();
		audience_update();
#if AWAITS
		want = FOR_READERS;
		await();
#endif
		want = FOR_SLOT;
		do
		:: n_frames < N_FRAMES ->
			await();
			if
			:: fill(n_frames + 1);
				ring_writer_commit();
				wake_readers();
				ring_writer_look_ahead()
#if DISCARDS
			:: fill(JUNK);
				ring_writer_discard()
#endif
			fi
		:: else -> break
		od;
		STORE(is_closed = true);
		wake_readers();

	died:
		/* An unfinished frame must not pass for the successor's of the same number. */
		skip;
		d_step {
			for (i : 0 .. N_SLOTS - 1) {
				SPOIL_IF_UNCOMMITTED(first_half[i]);
				SPOIL_IF_UNCOMMITTED(second_half[i]);
				slot_stamp[i] = 0; free[i] = 0; committed[i] = 0
			}
			may_die = false; /* the successor lives */
			n_frames = 0; n_free = 0; n_listed = 0; known = 0; listeners = 0;
			is_whole = false; held = false; must_wait = false; has_asked = false;
			want = 0; slot = 0; n_passed = 0; events = 0; ways = 0; i = 0; r = 0
		}
		STEP;
		own_line_has_ended = true;
		if
		:: !is_closed -> goto join
		:: true
		fi
	}
}

/* ring_reader.c */

inline wake_writer()
{
#if WRITER_SLEEPS
	STEP;
	if
	:: HAS(wait_number_is_new, me) ->
		wait_number_is_new = wait_number_is_new & ~BIT(me);
		STORE(line_to_writer = line_to_writer | BIT(me))
	:: else
	fi
#else
	skip
#endif
}

inline ring_reader_init()
{
	HAS(is_admitted, me);
	next = cursor[me].next;
	expected = next;
	n_seen = next
}

#define IS_INTACT(slot) (first_half[slot] == frames[slot] && second_half[slot] == frames[slot])

inline ring_reader_release()
{
	STORE(d_step {
		assert(frames[slot] == 0 || IS_INTACT(slot)); /* a held frame never changes */
		frames[slot] = 0;
		cursor[me].held = cursor[me].held & ~BIT(slot);
		slot = 0
	});
	wake_writer()
}

inline ring_reader_leave()
{
	STORE(cursor[me].next = NO_MORE; has_left = true; next = 0; expected = 0; n_missed = 0);
	wake_writer()
}

inline hold()
{
	if
	:: frames[slot] == 0 ->
		STORE(cursor[me].held = cursor[me].held | BIT(slot));
#if DROPS
		STEP;
		if
		:: state_stamp[slot] == stamp -> has_frame = true
		:: else -> ring_reader_release()
		fi
#else
		has_frame = true
#endif
	:: else
	fi
}

/* Only the daemon's statistics read n_dropped, so its store shares a step. */
inline miss()
{
	STEP;
	d_step {
		assert(may_miss); /* nothing is lost under block */
		oldest = MAX(next + 1, header_n_frames - MIN(header_n_frames, N_ORDERED));
		assert(oldest <= n_committed);
		n_missed = n_missed + oldest - next;
		cursor[me].n_dropped = cursor[me].n_dropped + oldest - next;
		next = oldest;
		oldest = 0; slot = 0; stamp = 0
	}
	STORE(cursor[me].next = next)
}

inline ring_reader_take()
{
	do
	:: LOAD(stamp = order_stamp[next % N_ORDERED]; slot = order_slot[next % N_ORDERED]);
		if
		:: stamp <= next -> stamp = 0; slot = 0; break
		:: stamp == next + 1 -> hold()
		:: else
		fi;
		if
		:: has_frame ->
			STORE(d_step {
				frames[slot] = next + 1;
				assert(next < n_committed && IS_INTACT(slot));
				assert(next == expected + n_missed); /* the order, and the drops */
				n_missed = 0;
				next++;
				cursor[me].next = next;
				expected = next; n_seen++; stamp = 0; slot = 0
			});
			break
		:: else -> miss()
		fi
	od
}

/* reader.c */

inline look_for_news()
{
	LOAD(has_news = HAS_FRAME(next));
	if
	:: !has_news -> LOAD(has_news = is_closed)
	:: else
	fi
}

inline sleep_until(is_woken)
{
	sleeping_readers = sleeping_readers | BIT(me);
	STEP;
	is_woken;
	sleeping_readers = sleeping_readers & ~BIT(me)
}

/* On the futex or, as update_readiness() prepares, on the line. */
inline sleep_once()
{
#if READERS_SLEEP
	if
	:: STORE(cursor[me].wake = cursor[me].wake | WAKE_FUTEX);
		look_for_news();
		if
		:: !has_news ->
			LOAD(in_futex = in_futex | (cursor[me].wake & WAKE_FUTEX -> BIT(me) : 0));
			sleep_until(!HAS(in_futex, me))
		:: else
		fi
	:: STORE(line_to_reader = line_to_reader & ~BIT(me));
		STORE(cursor[me].wake = cursor[me].wake | WAKE_LINE);
		look_for_news();
		if
		:: !has_news -> sleep_until(HAS(line_to_reader, me))
		:: else
		fi
	fi;
	has_news = false
#else
	HAS_FRAME(next) || is_closed
#endif
}

#define HOLDS_ANY (frames[0] || frames[1 % N_SLOTS] || frames[2 % N_SLOTS])

active [N_READERS] proctype reader()
{
	byte me = _pid - 1;
	bool may_die = READERS_DIE, may_miss = DROPS;
	byte next, n_missed;
	byte frames[N_SLOTS]; /* the stamps of those that it has open */
	byte expected;        /* the frame after the last that it took */
	byte n_seen;          /* its first next, plus the frames that it took */
	bool has_left, has_frame, has_news, was_closed;
	byte slot, stamp, oldest;

	atomic {
		ring_reader_init();
		do
		:: !has_left && (KEEPS || !HOLDS_ANY) -> /* try_locked() */
			LOAD(was_closed = is_closed);
			ring_reader_take();
			if
			:: has_frame -> has_frame = false; was_closed = false
			:: !has_frame && was_closed ->
				assert(next == n_committed);
				assert(n_seen + cursor[me].n_dropped == n_committed);
				break
			:: else -> sleep_once()
			fi
		:: HOLDS_ANY ->
			if
			:: frames[0]
			:: frames[1 % N_SLOTS] -> slot = 1 % N_SLOTS
			:: N_SLOTS > 2 && frames[2 % N_SLOTS] -> slot = 2
			fi;
			ring_reader_release()
		:: LEAVES && !has_left -> ring_reader_leave()
		:: has_left && !HOLDS_ANY || may_die -> goto died
		:: KEEPS && HOLDS_ANY -> break
		od;
		goto stalled;

	died:
		skip;
		d_step {
			for (slot : 0 .. N_SLOTS - 1) {
				frames[slot] = 0
			}
			next = 0; n_missed = 0; expected = 0; n_seen = 0; cursor[me].n_dropped = 0;
			has_left = false; has_frame = false; has_news = false; was_closed = false;
			slot = 0; stamp = 0
		}
		STEP;
		line_has_ended = line_has_ended | BIT(me);
	stalled:
		skip
	}
}

/* daemon/store/channel.c */

/* At most one place differs from what the roster has. */
inline write_roster()
{
	if
	:: roster != admitted -> STORE(roster = admitted)
	:: else
	fi;
	STORE(roster_number_is_new = true)
}

inline mailbox_clear()
{
	do
	:: STEP;
		if
		:: mailbox ? _ -> had_any = true
		:: empty(mailbox) -> break
		fi
	od
}

inline send_letter(who)
{
	if
	:: writer_is_admitted -> STORE(assert(len(mailbox) < N_READERS); mailbox ! who)
	:: else
	fi
}

inline channel_repeat_news()
{
	write_roster();
	mailbox_clear();
	had_any = false;
#ifdef MUTANT_NO_REPEATED_WAKE
	FOR_EACH(admitted, send_letter(r))
#else
	FOR_EACH(admitted, send_letter(r); ring_cursor_wake(r, WAKE_WAYS))
#endif
}

inline announce_reader(who)
{
	LOAD(count = header_n_frames);
	STORE(cursor[who].next = count; count = 0);
	send_letter(who);
	write_roster();
#ifndef MUTANT_NO_SECOND_NEXT
	LOAD(count = header_n_frames);
	STORE(cursor[who].next = count; count = 0);
#endif
	STORE(is_admitted = is_admitted | BIT(who))
}

/* In joining.c. */
inline admit(who)
{
	admitted = admitted | BIT(who);
	announce_reader(who);
#if WRITER_SLEEPS && !defined MUTANT_NO_WAKE_AT_JOIN
	STORE(line_to_writer = line_to_writer | BIT(who))
#endif
}

inline member_withdraw(is_writer)
{
	write_roster();
	mailbox_clear();
	if
	:: had_any || is_writer -> channel_repeat_news()
	:: else
	fi
}

active proctype daemon()
{
	bool may_die = false;
	bool has_passer = PASSER, had_any;
	byte count, ways, r;

	atomic {
		do
		:: if
#if LATE
			:: is_admitted != ALL_READERS -> admit(N_READERS - 1)
#endif
			:: writer_asks_to_join && !writer_is_admitted ->
				writer_is_admitted = true;
				channel_repeat_news();
				writer_asks_to_join = false
			:: own_line_has_wake && !own_line_has_ended ->
				own_line_has_wake = false;
				channel_repeat_news()
			:: own_line_has_ended ->
				own_line_has_ended = false;
				own_line_has_wake = false;
				writer_is_admitted = false;
				member_withdraw(true)
			:: admitted & line_has_ended || has_passer ->
				if
				:: HAS(admitted & line_has_ended, 0) ->
					admitted = admitted & ~BIT(0)
				:: HAS(admitted & line_has_ended, 1) ->
					admitted = admitted & ~BIT(1)
				:: has_passer -> has_passer = false
				fi;
				member_withdraw(false)
			fi;
			STEP
		od;
	died: /* STORE needs the label */
		assert(false)
	}
}

active proctype take_turns()
{
	do
	:: turn ? _
	od
}

/*
 * Processes may rightly wait for ever: for a writer that has died, or a reader that has stalled.
 * So when nothing can move, this judges the end state: nobody sleeps who has what it waits for.
 */
active proctype judge()
{
	bool reader_lost_wake, writer_lost_wake;
	byte r;

	atomic {
		timeout;
		FOR_EACH(sleeping_readers,
			reader_lost_wake = reader_lost_wake ||
				HAS_FRAME(cursor[r].next) || is_closed);
		writer_lost_wake = IS_POSSIBLE(writer_sleeps);
		assert(!reader_lost_wake);
		assert(!writer_lost_wake)
	}
}
