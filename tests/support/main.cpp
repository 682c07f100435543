#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include <cstdlib>

#include "support/support.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  // No test may touch the user's own cache.
  const ferry::test::TempDir cache;
  setenv("FERRY_CACHE_DIR", cache.path().c_str(), 1);
  return Catch::Session().run(argc, argv);
}
