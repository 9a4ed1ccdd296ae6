#pragma once

#include <sys/types.h>

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/options/options.h"

// The files that commands write. Each appears whole or not at all, and every failure is an Error that names it.
namespace quire::cli {

// False, with nothing changed, if the name is taken.
[[nodiscard]] bool create_file(const std::filesystem::path& path, std::string_view bytes);
// Follows a link, and keeps the permissions of the file that it replaces.
void replace_file(const std::filesystem::path& path, std::string_view bytes);

// Writes a command's results. It keeps a file that exists unless --overwrite is given, and an input always.
class Outputs {
 public:
  void declare(Options& options);
  // "-" is standard input.
  void protect_inputs(const std::vector<std::string>& names);

  // Refuses now what write() would refuse after the work.
  void check(const std::filesystem::path& path) const;
  void write(const std::filesystem::path& path, std::string_view bytes) const;

 private:
  bool overwrite_ = false;
  std::set<std::pair<dev_t, ino_t>> inputs_;
};

}  // namespace quire::cli
