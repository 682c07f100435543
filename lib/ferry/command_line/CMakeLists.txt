ferry_find_package(CLI11 CLI11::CLI11)
ferry_module(command_line USES base LINKS CLI11::CLI11)
target_compile_definitions(ferry_command_line PRIVATE FERRY_VERSION="${PROJECT_VERSION}")
target_compile_options(ferry_command_line PRIVATE -O0)
