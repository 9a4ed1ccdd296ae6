#include "cli/io/signal_watch.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <cerrno>

namespace quire::cli {
namespace {

std::array<std::atomic<bool>, NSIG> signals_noted;
// A signal that another thread takes interrupts no call of the one that waits. Never closed: a handler may be running.
std::atomic<int> signal_bell = -1;

void note_signal(int number) {
  const int kept_errno = errno;
  signals_noted[number] = true;
  eventfd_write(signal_bell, 1);
  errno = kept_errno;
}

}  // namespace

SignalWatch::SignalWatch(std::initializer_list<int> numbers) {
  if (signal_bell < 0) signal_bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  struct sigaction action {};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int number : numbers) {
    struct sigaction before {};
    sigaction(number, nullptr, &before);
    if (before.sa_handler == SIG_IGN) continue;
    sigaction(number, &action, nullptr);
    replaced_.emplace_back(number, before);
  }
}

SignalWatch::~SignalWatch() {
  for (const auto& [number, before] : replaced_) sigaction(number, &before, nullptr);
}

bool SignalWatch::take(int number) { return signals_noted.at(number).exchange(false); }

bool SignalWatch::wait_for_input(int descriptor) {
  std::array<pollfd, 2> watched{{{.fd = descriptor, .events = POLLIN}, {.fd = signal_bell, .events = POLLIN}}};
  if (poll(watched.data(), watched.size(), -1) <= 0) return false;
  eventfd_t rings = 0;
  return eventfd_read(signal_bell, &rings) != 0 && watched[0].revents != 0;
}

}  // namespace quire::cli
