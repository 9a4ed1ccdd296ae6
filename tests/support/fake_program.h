#pragma once

#include <cstdlib>
#include <string>

#include "support/files.h"

namespace quire::testing {

// While it lives, a shell script stands first on PATH under `name`. In the script, $here is a folder for its notes
// and `real` runs the program that it hides.
class FakeProgram {
 public:
  FakeProgram(const std::string& name, const std::string& script) : old_path_(std::getenv("PATH")) {
    const std::string prelude =
        "#!/bin/sh\nhere=$(dirname \"$0\")\nreal() { PATH='" + old_path_ + "' " + name + " \"$@\"; }\n";
    std::filesystem::permissions(folder_.write(name, prelude + script + "\n"), std::filesystem::perms::owner_all);
    setenv("PATH", (folder_.path().string() + ":" + old_path_).c_str(), 1);
  }
  ~FakeProgram() { setenv("PATH", old_path_.c_str(), 1); }

  const TemporaryFolder& folder() const { return folder_; }

 private:
  std::string old_path_;
  TemporaryFolder folder_;
};

}  // namespace quire::testing
