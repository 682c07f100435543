// The checks, a file each. They only read, and give the same findings for a captured tree as for
// the machine it came from.
#pragma once

#include <ferry/doctor/checks/exam.h>

namespace ferry::doctor {

void check_platform(Exam& exam);
void check_gpu(Exam& exam);
void check_wsl_settings(Exam& exam);
void check_memory(Exam& exam);
void check_variables(Exam& exam);
void check_disks(Exam& exam);
void check_experiment(Exam& exam);

}  // namespace ferry::doctor
