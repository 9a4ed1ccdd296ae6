#include "cli/chat/line_editor.h"

#include <histedit.h>
#include <unistd.h>

#include <clocale>
#include <string_view>
#include <utility>

#include "cli/chat/editing_mode.h"
#include "cli/chat/history.h"
#include "cli/chat/keyboard.h"
#include "text/utf8.h"

namespace quire::cli {
namespace {

// libedit measures and prints characters by the locale, in which nothing beyond ASCII may exist. Only this thread's
// is changed, and only for a while, so that no other code is affected.
class Utf8Locale {
 public:
  Utf8Locale() : locale_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), before_(uselocale(locale_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(before_);
    if (locale_ != nullptr) freelocale(locale_);
  }

 private:
  const locale_t locale_;
  const locale_t before_;
};

std::wstring wide_of(std::string_view text) {
  const std::u32string codes = text::code_points_of(text);
  return {codes.begin(), codes.end()};
}

std::string narrow_of(std::wstring_view text) { return text::utf8_of(std::u32string(text.begin(), text.end())); }

unsigned char insert_line_feed(EditLine* editor, wint_t /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

// The keys that a shell's user expects, and libedit's emacs mode lacks.
void bind_keys(EditLine* editor) {
  el_wset(editor, EL_ADDFN, L"insert-line-feed", L"", insert_line_feed);
  constexpr std::pair<const wchar_t*, const wchar_t*> kBindings[] = {
      {L"\\e[200~", L"insert-paste"}, {L"\\e^J", L"insert-line-feed"}, {L"\\e^M", L"insert-line-feed"},
      {L"^I", L"ed-insert"},          {L"^R", L"em-inc-search-prev"},  {L"^W", L"ed-delete-prev-word"},
      {L"\\e[1;5C", L"em-next-word"}, {L"\\e[1;5D", L"ed-prev-word"},  {L"\\e[3~", L"ed-delete-next-char"},
      {L"\\e[1~", L"ed-move-to-beg"}, {L"\\e[4~", L"ed-move-to-end"}};
  for (const auto& [keys, action] : kBindings) el_wset(editor, EL_BIND, keys, action, nullptr);
}

termios terminal_settings() {
  termios settings{};
  tcgetattr(STDIN_FILENO, &settings);
  return settings;
}

}  // namespace

class LineEditor::Parts {
 public:
  Parts(std::FILE* screen, const std::filesystem::path& history_file)
      : screen_(screen), history_(history_file), editor_(el_init("quire", stdin, screen, screen), el_end) {
    el_wset(editor_.get(), EL_CLIENTDATA, this);
    el_wset(
        editor_.get(), EL_PROMPT, +[](EditLine* editor) { return of(editor).prompt_.data(); });
    el_wset(
        editor_.get(), EL_GETCFN, +[](EditLine* editor, wchar_t* key) { return of(editor).next_key(*key); });
    el_wset(editor_.get(), EL_EDITOR, L"emacs");
    el_wset(
        editor_.get(), EL_ADDFN, L"insert-paste", L"",
        +[](EditLine* editor, wint_t) { return of(editor).insert_paste(); });
    history_.attach_to(editor_.get());
    bind_keys(editor_.get());
  }

  std::optional<std::string> read_message() {
    keyboard.take_typed_lines();
    mode_.emplace(editor_.get(), screen_, usual_settings_);
    const std::optional<std::wstring> message = read_lines();
    mode_.reset();
    if (!message) {
      // The cursor is still after the prompt.
      std::fputs("\n", screen_);
      return std::nullopt;
    }
    if (std::exchange(is_dropped_, false)) return "";
    if (!message->empty()) history_.add(*message);
    return narrow_of(*message);
  }

  Keyboard keyboard;

 private:
  static Parts& of(EditLine* editor) {
    void* parts = nullptr;
    el_wget(editor, EL_CLIENTDATA, &parts);
    return *static_cast<Parts*>(parts);
  }

  std::optional<std::wstring> read_lines() {
    std::wstring message;
    for (prompt_ = L"> ";; prompt_ = L". ") {
      int count = 0;
      const wchar_t* line = el_wgets(editor_.get(), &count);
      if (line == nullptr) return std::nullopt;
      message.append(line, count);
      if (is_dropped_ || !message.ends_with(L"\\\n")) break;
      message.erase(message.size() - 2, 1);
    }
    message.erase(message.find_last_not_of(L'\n') + 1);
    return message;
  }

  // As libedit asks: 1 for a key, and 0 for the end of the input.
  int next_key(wchar_t& key) {
    while (!is_dropped_) {
      mode_->handle_signals();
      if (SignalWatch::take(SIGINT)) {
        is_dropped_ = true;
        keyboard.discard();
      } else if (const std::optional<char32_t> code = keyboard.next()) {
        key = static_cast<wchar_t>(*code);
        return 1;
      } else if (keyboard.is_gone()) {
        return 0;
      }
    }
    // Enter is the only way to have libedit move below all the rows of its line.
    key = L'\n';
    return 1;
  }

  // All up to the terminal's closing mark is text, and none of it a key.
  unsigned char insert_paste() {
    constexpr std::wstring_view kEndOfPaste = L"\x1b[201~";
    std::wstring pasted;
    for (wchar_t letter = 0; !pasted.ends_with(kEndOfPaste);) {
      if (next_key(letter) == 0 || is_dropped_) return CC_NORM;
      if (letter != 0) pasted += letter;
    }
    pasted.resize(pasted.size() - kEndOfPaste.size());
    // In libedit's mode the terminal swaps CR and LF, so a Windows line end comes reversed.
    const std::string lines = text::replace_all(text::replace_all(narrow_of(pasted), "\n\r", "\n"), "\r", "\n");
    el_winsertstr(editor_.get(), wide_of(lines).c_str());
    return CC_REFRESH;
  }

  std::FILE* const screen_;
  const termios usual_settings_ = terminal_settings();
  MessageHistory history_;
  const std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
  std::optional<EditingMode> mode_;  // while a message is read
  std::wstring prompt_;
  bool is_dropped_ = false;  // by Ctrl-C
};

LineEditor::LineEditor(std::FILE* screen, const std::filesystem::path& history_file) {
  const Utf8Locale locale;
  parts_ = std::make_unique<Parts>(screen, history_file);
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read_message() {
  const Utf8Locale locale;
  return parts_->read_message();
}

void LineEditor::discard_typed_ahead() { parts_->keyboard.discard(); }

}  // namespace quire::cli
