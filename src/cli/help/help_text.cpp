#include "cli/help/help_text.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "cli/help/reference.h"
#include "cli/help/wrap.h"

namespace quire::cli {
namespace {

// Where the meanings start.
constexpr std::size_t kCommandColumn = 17;
constexpr std::size_t kOptionColumn = 26;

std::size_t help_width() {
  constexpr std::size_t kUsual = 80;
  constexpr std::size_t kWidestToRead = 100;
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0) return kUsual;
  return std::min<std::size_t>(window.ws_col, kWidestToRead);
}

// All its text is ASCII, so a byte is a column.
class HelpPage {
 public:
  void add_paragraphs(std::string_view text) {
    for (const std::string_view paragraph : split_list(text, '\n')) {
      if (!text_.empty()) text_ += '\n';
      add_wrapped("", paragraph, 0);
    }
  }

  void add_title(std::string_view title) { add_paragraphs(fmt::format("{}:", title)); }

  // The meaning goes below its term where there is no room beside it.
  void add_entry(std::string_view term, std::string_view meaning, std::size_t column) {
    constexpr std::size_t kLeastMeaningWidth = 40;
    constexpr std::size_t kIndentBelow = 6;
    const std::size_t indent = width_ < column + kLeastMeaningWidth ? kIndentBelow : column;
    const std::string start = fmt::format("  {}", term);
    const bool is_beside = start.size() + 2 <= indent;
    if (!is_beside) text_ += start + "\n";
    add_wrapped(is_beside ? start : "", meaning, indent);
  }

  // A command line is never wrapped, so that it can be copied.
  void add_examples(const std::vector<Example>& examples) {
    add_title(examples.size() == 1 ? "Example" : "Examples");
    for (const Example& example : examples) {
      add_wrapped("", example.purpose, 2);
      text_ += fmt::format("    {}\n", example.command_line);
    }
  }

  const std::string& text() const { return text_; }

 private:
  // `start` is what stands before the first line's indent.
  void add_wrapped(std::string start, std::string_view words, std::size_t indent) {
    for (const std::string& line : wrap_words(words, width_ - std::min(indent, width_)))
      text_ += fmt::format("{:<{}}{}\n", std::exchange(start, ""), indent, line);
  }

  const std::size_t width_ = help_width();
  std::string text_;
};

void add_value_definitions(HelpPage& page, const Options& options) {
  bool has_title = false;
  for (const Definition& value : value_definitions()) {
    if (std::ranges::count(options.all(), value.term, &Option::value_name) == 0) continue;
    if (!std::exchange(has_title, true)) page.add_title("Values");
    page.add_entry(value.term, value.meaning, kOptionColumn);
  }
}

}  // namespace

std::string program_help(const Commands& commands) {
  const Guide guide = program_guide();
  HelpPage page;
  page.add_paragraphs(guide.description);
  page.add_paragraphs("Usage: quire COMMAND [OPTION...]");
  std::string_view group;
  for (const DeclaredCommand& command : commands.all()) {
    if (std::exchange(group, command.group) != command.group) page.add_title(group);
    page.add_entry(command.guide.name, command.guide.summary, kCommandColumn);
  }
  page.add_examples(guide.examples);
  page.add_paragraphs(
      "`quire COMMAND -h` shows a command's common options, and --help all of them. `quire --version` shows the "
      "version, and the instruction set that is used.");
  return page.text();
}

std::string command_help(const DeclaredCommand& command, bool brief) {
  HelpPage page;
  page.add_paragraphs(fmt::format("{}.\nUsage: {}", command.guide.summary, usage_of(command)));
  page.add_paragraphs(command.guide.description);
  page.add_examples(command.guide.examples);
  for (const OptionGroup& group : command.options.groups()) {
    if (brief && group.title != kCommonGroup && !group.options.front()->is_positional()) continue;
    page.add_title(group.title);
    for (const Option* option : group.options) page.add_entry(term_of(*option), description_of(*option), kOptionColumn);
  }
  if (brief) {
    page.add_paragraphs(fmt::format("`quire {} --help` shows all the options.", command.guide.name));
  } else {
    add_value_definitions(page, command.options);
    page.add_paragraphs(kOptionSources);
  }
  return page.text();
}

}  // namespace quire::cli
