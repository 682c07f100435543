#pragma once

namespace ferry::doctor {

const char* ferry_version();
// Empty when Ferry was not built from a Git checkout.
const char* ferry_commit();

}  // namespace ferry::doctor
