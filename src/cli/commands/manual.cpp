#include "cli/help/manual_page.h"

namespace quire::cli {
namespace {

class ManualCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "manual",
            .summary = "Print the manual page",
            .description =
                "It is in roff, and describes every command and option. Where quire is installed, man quire shows the "
                "same page.",
            .examples = {{"Read it", "quire manual | man -l -"}}};
  }

  void declare(Options& /*options*/) override {}

  int run() override {
    fmt::print("{}", manual_page(Commands()));
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> make_manual_command() { return std::make_unique<ManualCommand>(); }

}  // namespace quire::cli
