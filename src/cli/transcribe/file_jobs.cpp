#include "cli/transcribe/file_jobs.h"

#include <set>

#include "cli/io/files.h"
#include "cli/io/terminal.h"

namespace quire::cli {

// a.wav gives a.txt. Beside another a, it gives a.wav.txt, and then a.wav-2.txt.
std::vector<FileJob> jobs_into_folder(const std::vector<std::string>& inputs, const std::filesystem::path& folder,
                                      std::string_view extension, Outputs& outputs) {
  make_folder(folder);
  outputs.protect_inputs(inputs);
  std::multiset<std::filesystem::path> stems;
  for (const std::filesystem::path input : inputs) stems.insert(input.stem());
  std::set<std::string> taken;
  std::vector<FileJob> jobs;
  for (const std::filesystem::path input : inputs) {
    const std::string base = input == "-" ? "stdin" : stems.count(input.stem()) > 1 ? input.filename() : input.stem();
    std::string name = base;
    for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}-{}", base, copy);
    const std::filesystem::path output = folder / name.append(extension);
    try {
      outputs.check(output);
      jobs.push_back({input, output});
    } catch (const Error& error) {
      report_on_file(input, error.what());
    }
  }
  return jobs;
}

void report_on_file(const std::string& input, std::string_view message) {
  print_as_text(fmt::format("quire: {}: {}\n", input, message), stderr);
}

}  // namespace quire::cli
