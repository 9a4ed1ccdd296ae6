#include "cli/transcribe/live_printer.h"

#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <system_error>

#include "cli/io/interruption.h"
#include "cli/io/terminal.h"
#include "text/utf8.h"

namespace quire::cli {
namespace {

// A pipe that is faster than the model waits here. A microphone cannot, so this is well above what a pass needs.
constexpr std::size_t kMostLiveSamples = std::size_t{60} * audio::kAsrRate;

// The main thread reads the input, and the transcriber's steps run on the workers. One mutex keeps them apart.
class LivePrinter : public std::enable_shared_from_this<LivePrinter> {
 public:
  explicit LivePrinter(runtime::Service& service) : service_(service), strand_(service.workers()) {}

  void run(LiveInput& input, const tasks::LiveOptions& options) {
    std::unique_lock lock(mutex_);
    transcriber_ =
        std::make_shared<tasks::LiveTranscriber>(service_, service_.find("", runtime::ModelKind::asr), options,
                                                 std::bind_front(&LivePrinter::post, shared_from_this()), sink());
    while (!failure_) {
      lock.unlock();
      const std::vector<std::int16_t> samples = read(input);
      lock.lock();
      if (samples.empty()) break;
      transcriber_->feed(samples);
      changed_.wait(lock, [&] { return failure_ || transcriber_->held_samples() < kMostLiveSamples; });
    }
    if (!failure_) transcriber_->finish();
    changed_.wait(lock, [&] { return failure_ || ended_; });
    transcriber_.reset();
    if (failure_) throw Error(*failure_);
    if (input_failure_) throw Error(*input_failure_);
  }

 private:
  // What came before a failure is still transcribed.
  std::vector<std::int16_t> read(LiveInput& input) try {
    return input.read();
  } catch (const std::exception& exception) {
    input_failure_ = as_error(exception);
    return {};
  }

  void post(std::function<void()> step) {
    strand_.post([self = shared_from_this(), step = std::move(step)] {
      const std::scoped_lock lock(self->mutex_);
      try {
        step();
      } catch (const std::exception& exception) {
        self->failure_ = as_error(exception);
      }
      self->changed_.notify_one();
    });
  }

  tasks::LiveSink sink() {
    const auto end = [this](const tasks::LiveEnding& ending) {
      failure_ = ending.error;
      ended_ = true;
    };
    return {.text = std::bind_front(&LivePrinter::print, this),
            .end = end,
            .pass = [](bool) {},
            .stalled = [this](const Error& error) { failure_ = error; }};
  }

  void print(std::string_view piece, bool ends_phrase) {
    std::string printed(line_is_open_ ? piece : text::without_leading_space(piece));
    line_is_open_ = line_is_open_ || !printed.empty();
    if (ends_phrase && std::exchange(line_is_open_, false)) printed += '\n';
    print_as_text(printed);
    if (std::ferror(stdout) != 0) {
      fail(Fault::internal, "cannot write to standard output: {}", std::generic_category().message(errno));
    }
  }

  runtime::Service& service_;
  Strand strand_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<tasks::LiveTranscriber> transcriber_;  // which owns this in turn, until run() ends
  std::optional<Error> failure_;
  std::optional<Error> input_failure_;  // the main thread's own
  bool line_is_open_ = false;
  bool ended_ = false;
};

}  // namespace

void print_live_text(runtime::Service& service, LiveInput& input, const tasks::LiveOptions& options) {
  const Interruption interruption;
  std::make_shared<LivePrinter>(service)->run(input, options);
}

}  // namespace quire::cli
