#pragma once

#include <filesystem>
#include <memory>
#include <string>

struct editline;
struct historyW;

namespace quire::cli {

// $XDG_STATE_HOME/quire/history
std::filesystem::path history_file();

// The last messages that were typed. libedit converts them by the thread's locale, which must be UTF-8.
class MessageHistory {
 public:
  // With an empty `file`, they are kept only in memory.
  explicit MessageHistory(std::filesystem::path file);

  void attach_to(editline* editor) const;
  void add(const std::wstring& message);

 private:
  using Entries = std::unique_ptr<historyW, void (*)(historyW*)>;

  Entries load() const;
  void save(const std::wstring& message) const;

  std::filesystem::path file_;
  Entries entries_;
};

}  // namespace quire::cli
