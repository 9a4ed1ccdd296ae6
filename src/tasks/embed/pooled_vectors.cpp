#include "tasks/embed/pooled_vectors.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <numeric>
#include <utility>

#include "runtime/embedding/pooling_policy.h"

namespace quire::tasks {
namespace {

using runtime::EncoderInput;

// Enough for a few full steps of a decoder, or for the pack that follows an encoder's running one.
constexpr std::size_t kTokensInEngine = 1024;
constexpr std::size_t kMostWorksInEngine = 64;

std::size_t tokens_in(std::span<const EncoderInput> inputs) {
  std::size_t tokens = 0;
  for (const EncoderInput& input : inputs) tokens += input.tokens.size();
  return tokens;
}

class PoolingJob : public std::enable_shared_from_this<PoolingJob> {
 public:
  PoolingJob(const runtime::PooledModel& model, std::shared_ptr<batch::Request> request,
             std::vector<EncoderInput> inputs, std::function<void(PooledVectors)> done)
      : model_(model), places_(inputs.size()), request_(std::move(request)), done_(std::move(done)) {
    result_.values.resize(inputs.size() * model.dimensions);
    // Inputs that cannot share a pack with the others go last, so that they do not break up the packs.
    std::iota(places_.begin(), places_.end(), 0);
    const auto is_ordinary = [&](std::size_t place) { return !runtime::PackPlanner::needs_refining(inputs[place]); };
    std::stable_partition(places_.begin(), places_.end(), is_ordinary);
    inputs_.reserve(inputs.size());
    for (const std::size_t place : places_) inputs_.push_back(std::move(inputs[place]));
  }

  void start() { advance(std::unique_lock(mutex_)); }

 private:
  // Consecutive inputs, as one work of the engine.
  class Part final : public runtime::PoolingPolicy {
   public:
    Part(std::shared_ptr<PoolingJob> job, std::size_t first, std::size_t count)
        : job_(std::move(job)), first_(first), count_(count) {}

    std::span<const EncoderInput> inputs() const override { return std::span(job_->inputs_).subspan(first_, count_); }

    // Each part has its own rows of the result, which nobody reads until all parts have ended.
    void observe(int input, std::span<const float> vector) override {
      std::ranges::copy(vector, &job_->result_.values[job_->places_[first_ + input] * vector.size()]);
      all_finite_ &= std::ranges::all_of(vector, [](float value) { return std::isfinite(value); });
    }

    void finish(const batch::Ending& ending) override {
      std::optional<Error> error = ending.error;
      if (ending.cause == batch::Ending::Cause::cancelled)
        error = Error(Fault::unavailable, "the request was cancelled");
      if (!all_finite_) error = Error(Fault::internal, "the model's output is not a finite number");
      job_->end_part(tokens_in(inputs()), ending.cached_tokens, error);
    }

   private:
    const std::shared_ptr<PoolingJob> job_;
    const std::size_t first_;
    const std::size_t count_;
    bool all_finite_ = true;
  };

  void end_part(std::size_t tokens, int cached_tokens, const std::optional<Error>& error) {
    std::unique_lock lock(mutex_);
    --works_in_engine_;
    tokens_in_engine_ -= tokens;
    result_.cached_tokens += cached_tokens;
    if (!result_.error) result_.error = error;
    advance(std::move(lock));
  }

  // Fills the engine again, or else reports the result once the engine holds nothing of this job.
  void advance(std::unique_lock<std::mutex> lock) {
    try {
      if (!result_.error) submit_more();
    } catch (const std::exception& exception) {
      result_.error = as_error(exception);
    }
    if (works_in_engine_ > 0) return;
    lock.unlock();
    request_.reset();
    if (result_.error) result_.values.clear();
    std::exchange(done_, {})(std::move(result_));
  }

  void submit_more() {
    std::vector<batch::Work> works;
    while (next_input_ < inputs_.size() && tokens_in_engine_ < kTokensInEngine &&
           works_in_engine_ + works.size() < kMostWorksInEngine) {
      works.push_back(next_work());
    }
    if (works.empty()) return;
    const std::size_t count = works.size();
    request_->submit(std::move(works));
    works_in_engine_ += count;
  }

  batch::Work next_work() {
    const std::span<const EncoderInput> rest = std::span(inputs_).subspan(next_input_);
    const std::size_t count = model_.packs ? runtime::PackPlanner::inputs_in_pack(rest) : 1;
    batch::Work work{.model = model_.index, .policy = std::make_shared<Part>(shared_from_this(), next_input_, count)};
    if (model_.packs) {
      work.encoder_stages = model_.packs->stages_for(rest.first(count));
    } else {
      work.prompt = rest.front().tokens;
      work.max_length = static_cast<int>(work.prompt.size());
    }
    next_input_ += count;
    tokens_in_engine_ += tokens_in(rest.first(count));
    return work;
  }

  const runtime::PooledModel& model_;
  std::vector<EncoderInput> inputs_;  // in the order in which they are run
  std::vector<std::size_t> places_;   // [input]: where the caller had it

  std::mutex mutex_;
  std::shared_ptr<batch::Request> request_;
  std::function<void(PooledVectors)> done_;
  PooledVectors result_;
  std::size_t next_input_ = 0;
  std::size_t works_in_engine_ = 0;
  std::size_t tokens_in_engine_ = 0;
};

}  // namespace

Bytes pooled_vectors_bytes(const runtime::PooledModel& model, std::span<const EncoderInput> inputs) {
  constexpr Bytes kPerInput = kKiB;  // its lists, and its work in the engine
  constexpr Bytes kPerToken = 12;    // its id and type, and the engine's copy
  return inputs.size() * (kPerInput + model.dimensions * sizeof(float)) + tokens_in(inputs) * kPerToken;
}

void compute_vectors(const runtime::PooledModel& model, std::shared_ptr<batch::Request> request,
                     std::vector<EncoderInput> inputs, std::function<void(PooledVectors)> done) {
  std::make_shared<PoolingJob>(model, std::move(request), std::move(inputs), std::move(done))->start();
}

}  // namespace quire::tasks
