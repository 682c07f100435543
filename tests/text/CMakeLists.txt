# test_tokenizer.py compares this program's ids with those of Hugging Face.
add_executable(token_ids token_ids.cpp)
target_link_libraries(token_ids PRIVATE ferry_text)
target_compile_options(token_ids PRIVATE -O0)
