/* Standard input and output in a file's place, for load, update and save. */
#pragma once

#include "client/ctl/command.h"

bool standard_input_is_meant(const char *path);
bool standard_output_is_meant(const char *path);

/* The checks of the commands that read their first operand, and of those that write their last. */
command_check standard_input_check, standard_output_check;
