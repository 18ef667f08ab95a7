/* tcopyd in its hidden mode, `tcopyd --sharing-test BACKEND GPU-<uuid>`: one side of that test. */
#pragma once

#define TEST_HELPER_FLAG "--sharing-test"

/* Takes steps from the socket that is its standard input, until the daemon kills it. */
_Noreturn void test_helper_main(const char *backend_name, const char *gpu);
