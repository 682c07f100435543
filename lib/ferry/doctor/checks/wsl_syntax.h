#pragma once

#include <string>
#include <string_view>

#include <ferry/doctor/checks/exam.h>
#include <ferry/doctor/detail/wsl_file.h>

namespace ferry::doctor {

// Reports each line that WSL would not take as it was meant. `name` is what to call the file.
WslFile check_wsl_syntax(const Exam& exam, WslFileKind kind, std::string_view bytes,
                         const std::string& name);

}  // namespace ferry::doctor
