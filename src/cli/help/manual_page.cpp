#include "cli/help/manual_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "cli/help/reference.h"
#include "cli/help/wrap.h"
#include "text/utf8.h"

namespace quire::cli {
namespace {

constexpr Definition kEnvironment[] = {
    {"QUIRE_OPTION",
     "Any option. An empty variable counts as unset. Commas part the values of an option that may be repeated, but "
     "line ends part keys."},
    {"HF_HOME, HF_HUB_CACHE", "Where downloads are kept. Default: ~/.cache/huggingface, and hub inside it."},
    {"HF_TOKEN",
     "The token for gated and private models. Default: the file token in HF_HOME. HF_HUB_DISABLE_IMPLICIT_TOKEN=1 "
     "sends none."},
    {"HF_ENDPOINT", "A mirror of the hub. Default: https://huggingface.co."},
    {"HF_HUB_OFFLINE", "With 1, the network is never used."},
    {"https_proxy, no_proxy, CURL_CA_BUNDLE, SSL_CERT_FILE", "As for curl, in downloads."},
    {"TMPDIR", "Where uploads and unread replies wait. Default: /var/tmp."}};

constexpr Definition kFiles[] = {
    {"$XDG_CACHE_HOME/quire", "Packed weights, by default in ~/.cache/quire. They may be deleted at any time."},
    {"$XDG_STATE_HOME/quire/history", "The messages of quire chat --keep-history, by default in ~/.local/state/quire."},
    {"/etc/quire/quire.toml",
     "The config file of the package's service, quire.service. Nothing else reads it unasked."}};

constexpr Definition kExitStatuses[] = {{"0", "Done."}, {"1", "Failed."}, {"2", "Wrong usage."}};

// Each of these would otherwise be typeset as another character, and could not be copied into a shell.
std::string roff_text(std::string_view plain) {
  constexpr std::pair<const char*, const char*> kEscapes[] = {{"\\", "\\e"},  {"-", "\\-"},   {"'", "\\(aq"},
                                                              {"`", "\\(ga"}, {"~", "\\(ti"}, {"^", "\\(ha"}};
  std::string escaped(plain);
  for (const auto& [letter, escape] : kEscapes) escaped = text::replace_all(escaped, letter, escape);
  return escaped;
}

std::string roff_bold(std::string_view plain) { return fmt::format("\\fB{}\\fR", roff_text(plain)); }

std::string page_date() {
  const char* fixed = std::getenv("SOURCE_DATE_EPOCH");
  const std::time_t time = fixed != nullptr ? std::strtoll(fixed, nullptr, 10) : std::time(nullptr);
  std::tm calendar{};
  gmtime_r(&time, &calendar);
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%F", &calendar);
  return date.data();
}

class RoffPage {
 public:
  void add_request(std::string_view request) { text_.append(request).append("\n"); }

  void add_heading(std::string_view macro, std::string_view title) {
    add_request(fmt::format("{} \"{}\"", macro, roff_text(title)));
    follows_heading_ = true;
  }

  void add_paragraphs(std::string_view text) {
    for (const std::string_view paragraph : split_list(text, '\n')) {
      start_paragraph();
      add_text(roff_text(paragraph));
    }
  }

  void add_bold_line(std::string_view line) {
    start_paragraph();
    add_text(roff_bold(line));
  }

  void add_entry(std::string_view term, std::string_view meaning) {
    add_request(".TP\n" + roff_bold(term));
    add_text(roff_text(meaning));
    follows_heading_ = false;
  }

  void add_section(std::string_view title, std::span<const Definition> definitions) {
    add_heading(".SH", title);
    for (const Definition& definition : definitions) add_entry(definition.term, definition.meaning);
  }

  void add_examples(const std::vector<Example>& examples) {
    for (const Example& example : examples) {
      add_paragraphs(fmt::format("{}:", example.purpose));
      add_request(".RS");
      add_text(roff_bold(example.command_line));
      add_request(".RE");
    }
  }

  const std::string& text() const { return text_; }

 private:
  // A line that starts with a full stop would be a request.
  void add_text(std::string_view roff) {
    constexpr std::size_t kSourceWidth = 76;
    for (const std::string& line : wrap_words(roff, kSourceWidth))
      text_.append(line.starts_with('.') ? "\\&" : "").append(line).append("\n");
  }

  void start_paragraph() {
    if (!std::exchange(follows_heading_, false)) add_request(".PP");
  }

  std::string text_;
  bool follows_heading_ = false;
};

// By an option's term and help, the command that first described it.
using DescribedOptions = std::map<std::pair<std::string, std::string>, std::string_view>;

// An option that several commands share is described once.
void add_command_section(RoffPage& page, const DeclaredCommand& command, DescribedOptions& described) {
  page.add_heading(".SH", fmt::format("quire {}", command.guide.name));
  page.add_bold_line(usage_of(command));
  page.add_paragraphs(fmt::format("{}. {}", command.guide.summary, command.guide.description));
  page.add_examples(command.guide.examples);
  std::map<std::string_view, std::vector<std::string>> shared_with;
  for (const OptionGroup& group : command.options.groups()) {
    bool has_title = false;
    for (const Option* option : group.options) {
      const auto [first, is_new] = described.try_emplace({term_of(*option), option->help}, command.guide.name);
      if (!is_new) {
        shared_with[first->second].push_back(fmt::format("--{}", option->name));
        continue;
      }
      if (!std::exchange(has_title, true)) page.add_heading(".SS", group.title);
      page.add_entry(term_of(*option), description_of(*option));
    }
  }
  for (const auto& [other, flags] : shared_with) {
    page.add_paragraphs(fmt::format("As for quire {}: {}.", other, fmt::join(flags, ", ")));
  }
}

}  // namespace

std::string manual_page(const Commands& commands) {
  const Guide guide = program_guide();
  RoffPage page;
  page.add_request(fmt::format(R"(.TH QUIRE 1 {} "quire {}" "User Commands")", page_date(), QUIRE_VERSION));
  // No flag is hyphenated, and no line stretched.
  page.add_request(".nh\n.ad l");
  page.add_heading(".SH", "NAME");
  page.add_paragraphs(fmt::format("{} - {}", guide.name, guide.summary));
  page.add_heading(".SH", "SYNOPSIS");
  page.add_bold_line("quire COMMAND [OPTION...]");
  page.add_bold_line("quire [COMMAND] --help");
  page.add_bold_line("quire --version");
  page.add_heading(".SH", "DESCRIPTION");
  page.add_paragraphs(guide.description);
  page.add_paragraphs(kOptionSources);
  page.add_paragraphs(
      "Results go to standard output, and the log and progress to standard error. Of a repeated flag that takes one "
      "value, the last counts.");
  page.add_examples(guide.examples);
  page.add_heading(".SH", "COMMANDS");
  for (const DeclaredCommand& command : commands.all()) page.add_entry(command.guide.name, command.guide.summary);
  page.add_section("VALUES", value_definitions());
  DescribedOptions described;
  for (const DeclaredCommand& command : commands.all()) add_command_section(page, command, described);
  page.add_section("EXIT STATUS", kExitStatuses);
  page.add_section("ENVIRONMENT", kEnvironment);
  page.add_section("FILES", kFiles);
  page.add_heading(".SH", "SEE ALSO");
  page.add_paragraphs("The guides and the reference, in /usr/share/doc/quire/docs.");
  return page.text();
}

}  // namespace quire::cli
