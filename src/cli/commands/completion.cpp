#include "cli/help/completions.h"

namespace quire::cli {
namespace {

class CompletionCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "completion",
            .summary = "Print a shell's script for Tab completion",
            .description =
                "It completes commands, options, their values, files and downloaded models. An installed quire has "
                "these scripts in place already.",
            .examples = {{"Turn it on in this bash", "source <(quire completion bash)"},
                         {"In this zsh, after compinit", "source <(quire completion zsh)"},
                         {"In this fish", "quire completion fish | source"}}};
  }

  void declare(Options& options) override {
    const Setter shell = choice_into<WriteScript>(
        write_script_, {{"bash", bash_completion}, {"zsh", zsh_completion}, {"fish", fish_completion}});
    options.argument("SHELL", "bash, zsh or fish. bash also needs the bash-completion package.", shell).required = true;
  }

  int run() override {
    fmt::print("{}", write_script_(Commands()));
    return 0;
  }

 private:
  using WriteScript = std::string (*)(const Commands&);

  WriteScript write_script_ = nullptr;
};

}  // namespace

std::unique_ptr<Command> make_completion_command() { return std::make_unique<CompletionCommand>(); }

}  // namespace quire::cli
