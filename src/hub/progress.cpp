#include "hub/progress.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

namespace quire::hub {
namespace {

constexpr int kBarWidth = 30;
constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::milliseconds kLogInterval{5000};

}  // namespace

Progress::Progress(std::string label, Bytes already, std::optional<Bytes> total)
    : label_(std::move(label)), already_(already), total_(total), terminal_(isatty(STDERR_FILENO) != 0) {
  spdlog::info("downloading {}{}{}", label_, total_ ? fmt::format(" ({})", format_bytes(*total_)) : "",
               already_ > 0 ? fmt::format(", resuming at {}", format_bytes(already_)) : "");
}

Progress::~Progress() {
  if (drawn_) std::fputc('\n', stderr);
}

void Progress::update(Bytes done) {
  const Clock::time_point now = Clock::now();
  const bool completes_bar = drawn_ && done == total_;
  if (now - shown_ < (terminal_ ? kBarInterval : kLogInterval) && !completes_bar) return;
  shown_ = now;
  const double seconds = std::chrono::duration<double>(now - started_).count();
  const auto rate = static_cast<Bytes>(static_cast<double>(done - std::min(done, already_)) / seconds);
  const Bytes percent = total_ ? 100 * done / std::max({*total_, done, Bytes{1}}) : 0;
  const std::string figures =
      fmt::format("{}{} at {}/s", total_ ? fmt::format("{:3}% ", percent) : "", format_bytes(done), format_bytes(rate));
  if (terminal_) {
    fmt::print(stderr, "\r[{:<{}}] {}\x1b[K", std::string(percent * kBarWidth / 100, '='), kBarWidth, figures);
    drawn_ = true;
  } else {
    spdlog::info("{}: {}", label_, figures);
  }
}

}  // namespace quire::hub
