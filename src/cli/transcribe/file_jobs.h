#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cli/io/output_file.h"

namespace quire::cli {

struct FileJob {
  std::string input;             // "-" is standard input
  std::filesystem::path output;  // empty: standard output
};

// Gives each input a file in `folder`. One whose file may not be written is reported and left out.
std::vector<FileJob> jobs_into_folder(const std::vector<std::string>& inputs, const std::filesystem::path& folder,
                                      std::string_view extension, Outputs& outputs);

// For a failure or a warning, on stderr.
void report_on_file(const std::string& input, std::string_view message);

}  // namespace quire::cli
