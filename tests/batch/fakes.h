#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "base/pages.h"
#include "batch/engine.h"
#include "execution/formats.h"

// A model whose K/V for a token is a hash of everything before it, kept in real blocks, and a policy that knows
// which hashes it must be shown. A block that is shared, copied or reused wrongly changes a hash.
namespace quire::batch {

using State = std::uint64_t;

inline State mix(State state, Token token) { return (state ^ (state >> 29)) * 0xbf58476d1ce4e5b9 + token + 1; }

inline ModelShape text_shape(int pages = 1) { return {pages * page_bytes(), 0, 0, 256}; }
inline ModelShape whisper_shape(int pages = 1) { return {pages * page_bytes(), 3, 4, 256}; }

inline Tokens counting(int count, Token first = 0) {
  Tokens tokens(count);
  for (Token& token : tokens) token = first++;
  return tokens;
}

class CheckingPolicy : public Policy {
 public:
  // `origin` stands for the model and, for a window, the audio. Without a seed it appends one token at a time.
  CheckingPolicy(const Work& work, State origin, int decisions, std::optional<unsigned> seed = {})
      : origin(origin), decisions_left_(decisions), width_(work.width), max_length_(work.max_length) {
    if (seed) random_.emplace(*seed);
    beams_.push_back(continued({{origin}}, {0, 0, work.prompt}, work.outputs_from));
  }

  void observe(int sequence, int position, State state) {
    Beam& beam = beams_.at(sequence);
    if (position != beam.next_output++ || state != beam.states.at(position + 1)) {
      ADD_FAILURE() << "a wrong output at position " << position;
    }
  }

  Decision decide() override {
    for (const Beam& beam : beams_) {
      if (beam.next_output != beam.length()) ADD_FAILURE() << "position " << beam.next_output << " was not shown";
    }
    if (on_decide) on_decide();
    if (decisions_left_-- == 0 || beams_[0].length() == max_length_) return {};
    Decision decision = random_ ? random_decision() : Decision{{{0, beams_[0].length(), {7}}}};
    std::vector<Beam> next;
    next.reserve(decision.next.size());
    for (const Continuation& one : decision.next)
      next.push_back(continued(beams_[one.parent], one, decision.outputs_from));
    beams_ = std::move(next);
    return decision;
  }

  void finish(const Ending& how) override {
    EXPECT_FALSE(ending) << "finished twice";
    ending = how;
    if (on_finish) on_finish(how);
  }

  const State origin;
  int encoded_stages = 0;
  std::optional<Ending> ending;
  std::function<void()> on_decide;
  std::function<void(const Ending&)> on_finish;

 private:
  struct Beam {
    std::vector<State> states;  // before the first token, then after each
    int next_output = 0;

    int length() const { return static_cast<int>(states.size()) - 1; }
  };

  static Beam continued(Beam beam, const Continuation& continuation, std::optional<int> outputs_from) {
    beam.states.resize(continuation.keep + 1);
    for (const Token token : continuation.append) beam.states.push_back(mix(beam.states.back(), token));
    beam.next_output = outputs_from.value_or(beam.length() - 1);
    return beam;
  }

  int below(int bound) { return static_cast<int>((*random_)() % bound); }

  Decision random_decision() {
    const int length = beams_[0].length();
    const int keep = below(10) == 0 ? below(length + 1) : length;
    const int appended = below(4) == 0 ? 1 + below(std::min(40, max_length_ - keep)) : 1;
    Decision decision;
    for (int count = 1 + below(width_); count > 0; --count) {
      decision.next.push_back({below(static_cast<int>(beams_.size())), keep, counting(appended, below(2))});
    }
    if (below(20) == 0) decision.outputs_from = below(keep + appended);
    return decision;
  }

  std::vector<Beam> beams_;
  int decisions_left_;
  int width_;
  int max_length_;
  std::optional<std::minstd_rand> random_;
};

class HashingRunner : public Runner {
 public:
  explicit HashingRunner(const ModelShape& shape) : shape_(shape) {}

  void encode(const EncoderSlice& slice) override {
    auto& policy = static_cast<CheckingPolicy&>(*slice.policy);
    EXPECT_EQ(slice.first, policy.encoded_stages);
    EXPECT_TRUE(slice.first == 0 || encoding_ == &policy) << "another encoder used the buffer in between";
    encoding_ = &policy;
    policy.encoded_stages += slice.count;
    if (policy.encoded_stages < shape_.encoder_stages) return;
    for (Block block : slice.cross_blocks) *reinterpret_cast<State*>(block) = policy.origin;
  }

  void run(std::span<const Chunk> chunks) override {
    if (on_run) on_run(chunks);
    std::size_t tokens = 0;
    for (const Chunk& chunk : chunks) {
      compute(chunk);
      tokens += chunk.tokens.size();
    }
    if (tokens == 0 || std::cmp_greater(tokens, shape_.max_step_tokens)) ADD_FAILURE() << "a step of " << tokens;
  }

  std::function<void(std::span<const Chunk>)> on_run;

 private:
  void compute(const Chunk& chunk) const {
    using execution::kBlockTokens;
    auto& policy = static_cast<CheckingPolicy&>(*chunk.policy);
    if (policy.encoded_stages != shape_.encoder_stages) ADD_FAILURE() << "decoding before the encoder is done";
    for (Block block : chunk.cross_blocks) {
      if (*reinterpret_cast<State*>(block) != policy.origin) ADD_FAILURE() << "a cross block was overwritten";
    }
    const Block* blocks = chunk.block_table.data();
    const auto slot = [blocks](int at) {
      return reinterpret_cast<State*>(blocks[at / kBlockTokens]) + at % kBlockTokens;
    };
    // A slot holds a difference, so the state depends on every earlier slot.
    State state = policy.origin;
    for (int at = 0; at < chunk.position; ++at) state += *slot(at);
    const int end = chunk.position + static_cast<int>(chunk.tokens.size());
    ASSERT_LE(end, std::ssize(chunk.block_table) * kBlockTokens);
    int position = chunk.position;
    for (const Token token : chunk.tokens) {
      *slot(position) = mix(state, token) - state;
      state += *slot(position);
      if (position >= end - chunk.outputs) policy.observe(chunk.sequence, position, state);
      ++position;
    }
  }

  ModelShape shape_;
  const Policy* encoding_ = nullptr;
};

}  // namespace quire::batch
