ferry_module(commands USES command_line check sweep)
