#include "cli/chat/history.h"

#include <fcntl.h>
#include <histedit.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/error.h"
#include "base/file.h"

namespace quire::cli {
namespace {

constexpr int kMostHistoryMessages = 1000;

}  // namespace

std::filesystem::path history_file() {
  // The XDG specification has a relative path ignored.
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state == '/') return std::filesystem::path(state) / "quire/history";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == '\0') fail(Fault::usage, "--keep-history needs XDG_STATE_HOME or HOME");
  return std::filesystem::path(home) / ".local/state/quire/history";
}

MessageHistory::MessageHistory(std::filesystem::path file) : file_(std::move(file)), entries_(load()) {}

MessageHistory::Entries MessageHistory::load() const {
  Entries entries(history_winit(), history_wend);
  HistEventW event;
  history_w(entries.get(), &event, H_SETSIZE, kMostHistoryMessages);
  history_w(entries.get(), &event, H_SETUNIQUE, 1);
  if (!file_.empty()) history_w(entries.get(), &event, H_LOAD, file_.c_str());
  return entries;
}

void MessageHistory::attach_to(editline* editor) const { el_wset(editor, EL_HIST, history_w, entries_.get()); }

void MessageHistory::add(const std::wstring& message) {
  HistEventW event;
  history_w(entries_.get(), &event, H_ENTER, message.c_str());
  try {
    if (!file_.empty()) save(message);
  } catch (const std::system_error& error) {
    spdlog::warn("history is not kept in {}: {}", file_.native(), error.code().message());
    file_.clear();
  }
}

// The file is read again, under a lock, since another chat may have added to it.
void MessageHistory::save(const std::wstring& message) const {
  std::filesystem::create_directories(file_.parent_path().parent_path());
  mkdir(file_.parent_path().c_str(), S_IRWXU);
  // libedit would make it readable for all, and only then private.
  const int descriptor = open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) throw std::system_error(errno, std::generic_category());
  const File lock(descriptor, file_);
  flock(descriptor, LOCK_EX);
  const Entries stored = load();
  HistEventW event;
  history_w(stored.get(), &event, H_ENTER, message.c_str());
  if (history_w(stored.get(), &event, H_SAVE, file_.c_str()) < 0)
    throw std::system_error(errno, std::generic_category());
}

}  // namespace quire::cli
