ferry_module(base LINKS spdlog::spdlog ${CMAKE_DL_LIBS})
target_link_libraries(ferry_base PUBLIC fmt::fmt Threads::Threads)
