ferry_module(augment USES base config image)
target_compile_options(ferry_augment PRIVATE -O3)
