#include "base/progress.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "base/log.h"

namespace quire {
namespace {

constexpr int kBarWidth = 20;
constexpr std::chrono::milliseconds kBarInterval{100};
// It doubles with each line, so an hour's download has nine.
constexpr std::chrono::milliseconds kFirstLogInterval{5000};

thread_local Progress* latest_progress = nullptr;

}  // namespace

Progress::Progress(Job job)
    : job_(std::move(job)),
      done_at_start_(job_.done),
      has_bar_(has_status_line()),
      outer_(std::exchange(latest_progress, this)),
      interval_(has_bar_ ? kBarInterval : kFirstLogInterval) {
  if (has_bar_) show();
}

Progress::~Progress() {
  latest_progress = outer_;
  if (has_bar_) show_status({});
}

void Progress::set_done(std::uint64_t done) {
  const int percent_before = percent();
  job_.done = done;
  const bool fills_bar = has_bar_ && percent() == 100 && percent_before < 100;
  if (fills_bar || Clock::now() - shown_ >= interval_) show();
}

void Progress::add_to_done(std::uint64_t amount) {
  if (latest_progress != nullptr) latest_progress->set_done(latest_progress->job_.done + amount);
}

void Progress::add_to_total(std::uint64_t amount) {
  if (latest_progress != nullptr) latest_progress->job_.total = latest_progress->job_.total.value_or(0) + amount;
}

int Progress::percent() const {
  if (!job_.total) return 0;
  return static_cast<int>(100 * job_.done / std::max({*job_.total, job_.done, std::uint64_t{1}}));
}

std::string Progress::figures() const {
  std::string text = job_.total ? fmt::format(" {:3}%", percent()) : "";
  if (!job_.counts_bytes || job_.done <= done_at_start_) return text;
  const std::chrono::duration<double> time = std::max(shown_ - started_, Clock::duration(1));
  const auto rate = static_cast<Bytes>(static_cast<double>(job_.done - done_at_start_) / time.count());
  return fmt::format("{} {} at {}/s", text, format_bytes(job_.done), format_bytes(rate));
}

void Progress::show() {
  shown_ = Clock::now();
  if (has_bar_) {
    // The label is last, since a narrow terminal cuts the line.
    const std::string bar(percent() * kBarWidth / 100, '=');
    show_status(fmt::format("[{:<{}}]{}  {}", bar, kBarWidth, figures(), job_.label));
  } else {
    spdlog::info("{}:{}", job_.label, figures());
    interval_ *= 2;
  }
}

}  // namespace quire
