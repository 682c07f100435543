#include <ferry/platform/environment.h>
#include <ferry/platform/windows_path.h>

#include "platform/captured.h"
#include "support/test.h"

using namespace ferry;
using namespace ferry::test;
namespace fs = std::filesystem;

TEST_CASE("the kernel's name and other signs tell WSL1, WSL2 and Linux apart") {
  const auto system_of = [](const Captured& tree) {
    return detect_environment(tree.machine()).system;
  };
  CHECK(system_of(Captured("", "4.4.0-19041-Microsoft")) == System::wsl1);
  CHECK(system_of(Captured("", "4.19.128-microsoft-standard")) == System::wsl2);
  CHECK(system_of(Captured("", "6.8.0-45-generic")) == System::native);
  CHECK(system_of(Captured(kDriveC, "6.9.0-mine")) == System::wsl2);

  const Captured tree("");
  CHECK_FALSE(detect_environment(tree.machine()).container);
  tree.write(".dockerenv", "");
  CHECK(detect_environment(tree.machine()).container);
}

TEST_CASE("every shape of a Windows mount is known, with its Windows path") {
  struct Shape {
    const char* line;
    const char* point;
    const char* windows_path;
  };
  const Shape shapes[] = {
      {R"(20 2 0:14 / /mnt/c rw,noatime - drvfs C:\134 rw,uid=1000,case=off)", "/mnt/c", "C:"},
      {R"(20 2 0:14 / /mnt/d rw,noatime - drvfs D:\ rw,case=off)", "/mnt/d", "D:"},
      {R"(61 55 0:65 / /mnt/c rw - 9p C:\134 rw,dirsync,aname=drvfs;path=C:\134;uid=1000,mmap)",
       "/mnt/c", "C:"},
      {kDriveC, "/mnt/c", "C:"},
      {R"(90 55 0:70 / /mnt/e rw - 9p drvfs rw,aname=drvfs;path=E:\;uid=1000,trans=virtio)",
       "/mnt/e", "E:"},
      {R"(15 523 0:190 / /Docker/host rw - 9p C:\134Program\040Files rw,aname=drvfs;path=C:\Program Files;uid=0)",
       "/Docker/host", R"(C:\Program Files)"},
      {R"(95 55 0:71 / /c rw shared:4 master:1 - 9p C:\134 rw,aname=drvfs;path=C:\;metadata)", "/c",
       "C:"},
      {R"(96 55 0:72 / /mnt/my\040nas rw - 9p \134\134nas\134data rw,aname=drvfs;path=UNC\nas\data;uid=0)",
       "/mnt/my nas", R"(\\nas\data)"},
      {"97 55 0:73 / /mnt/c rw - virtiofs 0a1b2c3d rw", "/mnt/c", "C:"},
      {"97 55 0:73 / /share rw - virtiofs 4e5f rw", "/share", R"(F:\sets)"},
      {"98 55 0:74 /4e5f/cats /share rw - virtiofs drvfs rw", "/share", R"(F:\sets\cats)"},
      {R"(700 650 0:80 /datasets/cats /data rw - 9p C:\134 rw,aname=drvfs;path=C:\;uid=0)", "/data",
       R"(C:\datasets\cats)"},
  };
  for (const Shape& shape : shapes) {
    INFO(shape.line);
    const Captured tree(shape.line);
    fs::create_directories(tree / "run/wsl/virtiofs");
    fs::create_symlink(R"(F:\sets)", tree / "run/wsl/virtiofs/4e5f");
    const MountTable mounts = tree.mounts();
    const fs::path file = fs::path(shape.point) / "a/b.jpg";
    const std::string windows = shape.windows_path + std::string(R"(\a\b.jpg)");
    CHECK(mounts.find(file).kind == MountKind::windows);
    CHECK(to_windows_path(file, mounts) == windows);
    CHECK(from_windows_path(windows, mounts) == file);
  }
}

TEST_CASE("a mount is judged by its type and found through symlinks, whatever its place") {
  const Captured tree(
      kDriveC +
      std::string("74 523 0:30 / /mnt/wsl rw shared:1 - tmpfs none rw\n"
                  "81 74 8:113 / /mnt/wsl/workspace rw shared:9 - ext4 /dev/sdh1 rw\n"
                  "520 523 0:36 / /usr/lib/wsl/drivers ro - 9p drivers ro,aname=drivers;fmask=222\n"
                  "82 523 0:90 / /nfs rw - nfs4 server:/export rw\n"
                  "83 523 0:91 / /smb rw - ext4 /dev/sdi rw\n"
                  "84 523 0:92 / /smb rw - cifs //nas/data rw\n"
                  "85 523 0:93 / /ntfs rw - fuseblk /dev/sdj1 rw\n"));
  fs::create_directories(tree / "home/u");
  fs::create_symlink("/mnt/c/data", tree / "home/u/data");
  fs::create_symlink("../../nfs", tree / "home/u/remote");
  fs::create_symlink("loop", tree / "home/u/loop");
  const MountTable mounts = tree.mounts();
  CHECK(mounts.find("/mnt/wsl/workspace/cats").kind == MountKind::local);
  CHECK(mounts.find("/mnt/wsl/other").kind == MountKind::memory);
  CHECK(mounts.find("/mnt/cats").kind == MountKind::local);
  CHECK(mounts.find("/usr/lib/wsl/drivers").kind == MountKind::local);
  CHECK(mounts.find("/smb/x").kind == MountKind::network);
  CHECK(mounts.find("/ntfs/x").kind == MountKind::fuse);
  CHECK(mounts.find("/home/u/data/cats").describe() == "Windows drive C: (9p)");
  CHECK(mounts.find("/home/u/remote/cats").type == "nfs4");
  CHECK(mounts.find("/home/u/loop/x").type == "ext4");
  CHECK(Captured("97 55 0:73 / /v rw - virtiofs tag rw", "6.8.0").mounts().find("/v").kind ==
        MountKind::network);
  CHECK(MountTable().find("/proc/self").type == "proc");
}

TEST_CASE("/proc/mounts serves where there is no mountinfo") {
  const TempDir tree;
  tree.write("proc/mounts",
             "/dev/sdc / ext4 rw 0 0\n"
             R"(C:\134 /mnt/c 9p rw,aname=drvfs;path=C:\;uid=1000 0 0)");
  CHECK(MountTable(Machine(tree.path())).find("/mnt/c/x").windows_path == "C:");
}

TEST_CASE("paths work as people type and paste them") {
  const Captured tree(
      kDriveC +
      std::string(
          R"(15 523 0:190 / /Docker/host rw - 9p C:\134data rw,aname=drvfs;path=C:\data;uid=0)"));
  tree.write("mnt/c/data/my cats/a.jpg", "");
  tree.write("proc/self/environ", "HOME=/home/u\n");
  for (const char* typed :
       {R"(C:\data\my cats)", "c:/data/my cats", R"("C:\data\my cats")", R"( 'C:\\data\\my cats' )",
        R"(“C:\data\my cats”)", "\u202AC:\\data\\my cats", R"(\\?\C:\data\my cats)",
        "\"/mnt/c/data/my cats\"", R"(/mnt/c/data\my cats)"}) {
    INFO(typed);
    CHECK(user_path(typed, tree.mounts()) == "/mnt/c/data/my cats");
  }
  CHECK(user_path(R"(\\wsl.localhost\Ubuntu\home\u\cats)", tree.mounts()) == "/home/u/cats");
  CHECK(user_path(R"(\\wsl$\Ubuntu\home\u\cats)", tree.mounts()) == "/home/u/cats");
  tree.write("mnt/g/cats/a.jpg", "");
  CHECK(user_path(R"(G:\cats)", tree.mounts()) == "/mnt/g/cats");
  CHECK(user_path("~/cats", tree.mounts()) == "/home/u/cats");
  CHECK(user_path("/mnt/c/absent", tree.mounts()) == "/mnt/c/absent");
}

TEST_CASE("a path that cannot work says why") {
  const Captured tree(kDriveC);
  tree.write("mnt/c/Data/cats/a.jpg", "");
  const auto error_for = [](const char* typed, const Captured& on) {
    return input_error_of([&] { user_path(typed, on.mounts()); });
  };
  CHECK_CONTAINS(error_for("C:Datacats", tree), "backslashes");
  CHECK_CONTAINS(error_for("C:Datacats", tree), R"('C:\Data\cats' or C:/Data/cats)");
  CHECK_CONTAINS(error_for(R"(\nasdatacats)", tree), "backslashes");
  CHECK_CONTAINS(error_for("C:\train", tree), "single quotes");
  CHECK_CONTAINS(error_for(R"(E:\cats)", tree), "sudo mount -t drvfs E: /mnt/e");
  CHECK_CONTAINS(error_for("/mnt/e/cats", tree), "drive E: is not mounted");
  CHECK_CONTAINS(error_for(R"(\\nas\data\cats)", tree), R"(share \\nas\data is not mounted)");
  CHECK_CONTAINS(error_for(R"(C:\cats)", Captured("", "6.8.0")), "not WSL");
}
