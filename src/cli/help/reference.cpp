#include "cli/help/reference.h"

#include <fmt/format.h>

namespace quire::cli {

Guide program_guide() {
  return {.name = "quire",
          .summary = "run speech and text models on your own processor",
          .description =
              "quire runs speech and text models on your own processor, inside one memory budget. It downloads a model "
              "when it is first needed.",
          .examples = {{"Chat with a small model", "quire chat"},
                       {"Make subtitles", "quire transcribe --format srt talk.mp3 >talk.srt"},
                       {"Serve the APIs and the web page at http://127.0.0.1:8080", "quire serve"}}};
}

std::span<const Definition> value_definitions() {
  static constexpr Definition kValues[] = {
      {"MODEL",
       "A Hugging Face id, as OWNER/NAME[:TAG][@REVISION], where TAG picks a GGUF quantisation or a Piper voice. Or a "
       "folder, a GGUF file or a voice's ONNX file."},
      {"SIZE",
       "A number of bytes, with an optional unit. 768MiB, 1Gi, 512m and 1.5G are powers of 1024, and 500MB and 2GB are "
       "powers of 1000."}};
  return kValues;
}

std::string usage_of(const DeclaredCommand& command) {
  std::string usage = fmt::format("quire {} [OPTION...]", command.guide.name);
  for (const Option& option : command.options.all()) {
    if (!option.is_positional()) continue;
    usage += option.required ? fmt::format(" {}", term_of(option)) : fmt::format(" [{}]", term_of(option));
  }
  return usage;
}

std::string term_of(const Option& option) {
  if (option.is_positional()) return option.takes_many() ? option.name + "..." : option.name;
  return fmt::format("{}--{}{}{}", option.letter != 0 ? fmt::format("-{}, ", option.letter) : "", option.name,
                     option.value_name.empty() ? "" : " ", option.value_name);
}

std::string description_of(const Option& option) {
  return option.setter.range.empty() ? option.help : fmt::format("{} Range: {}.", option.help, option.setter.range);
}

std::string summary_of(const Option& option) {
  const std::size_t end = option.help.find(". ");
  return option.help.substr(0, end == std::string::npos ? option.help.size() - 1 : end);
}

}  // namespace quire::cli
