#include "cli/io/interruption.h"

#include <array>
#include <atomic>
#include <csignal>

namespace quire::cli {
namespace {

constexpr std::array kEndingSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
std::atomic<bool> signal_came = false;

}  // namespace

Interruption::Interruption() {
  struct sigaction action {};
  action.sa_handler = [](int) { signal_came = true; };
  // A second Ctrl-C ends the process even if a device hangs.
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int number : kEndingSignals) sigaction(number, &action, nullptr);
}

Interruption::~Interruption() {
  for (const int number : kEndingSignals) std::signal(number, SIG_DFL);
}

bool Interruption::interrupted() { return signal_came; }

}  // namespace quire::cli
