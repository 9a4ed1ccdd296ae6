#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "base/pages.h"
#include "batch/engine.h"
#include "execution/formats.h"

// A model whose K/V for a token is a hash of everything before it, kept in a store of blocks, and a policy that knows
// which hashes it must be shown. A block that is shared, copied or reused wrongly changes a hash.
namespace quire::batch {

using State = std::uint64_t;

inline State mix(State state, Token token) { return (state ^ (state >> 29)) * 0xbf58476d1ce4e5b9 + token + 1; }

inline ModelTraits text_traits(int pages = 1, int max_step_tokens = 256) {
  return {.cache = {.block_bytes = pages * page_bytes()}, .max_step_tokens = max_step_tokens};
}

// With windowed layers, recurrent ones, or both.
inline ModelTraits forgetful_traits(int window, int state_pages, int max_step_tokens = 256) {
  ModelTraits traits = text_traits(1, max_step_tokens);
  traits.cache.window = window;
  traits.cache.window_block_bytes = window > 0 ? page_bytes() : 0;
  traits.cache.state_bytes = state_pages * page_bytes();
  return traits;
}

inline ModelTraits whisper_traits(int pages = 1, int encoder_stages = 4) {
  return {.cache = {.block_bytes = pages * page_bytes(), .cross_blocks = 3},
          .max_step_tokens = 256,
          .encoder_stages = encoder_stages,
          .preemptible = false,
          .shares_prefixes = false,
          .streams = false};
}

// A model that keeps no K/V and generates no tokens.
inline ModelTraits encoder_only_traits() {
  return {.encoder_stages = 5, .preemptible = false, .shares_prefixes = false, .streams = false};
}

// Touching a block that is not allocated fails the test.
class FakeStore : public execution::BlockStore {
 public:
  using Slots = std::array<State, execution::kBlockTokens>;

  void allocate(BlockId block) override {
    if (block >= std::ssize(blocks_)) blocks_.resize(block + 1);
    EXPECT_FALSE(is_allocated(block));
    blocks_[block] = std::make_unique<Slots>();
  }
  void release(BlockId block) override {
    EXPECT_TRUE(is_allocated(block));
    blocks_[block].reset();
  }
  void copy(BlockId from, BlockId to) override { slots(to) = slots(from); }
  std::span<std::byte> contents(BlockId block) override { return std::as_writable_bytes(std::span(slots(block))); }

  bool is_allocated(BlockId block) const { return blocks_.at(block) != nullptr; }
  Slots& slots(BlockId block) const {
    if (!is_allocated(block)) throw std::logic_error("a block is used while it is not allocated");
    return *blocks_[block];
  }

 private:
  std::vector<std::unique_ptr<Slots>> blocks_;
};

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

  // A guess is right if it is even.
  bool accept_guess(Token guess) {
    has_rejected_ = has_rejected_ || guess % 2 != 0;
    if (has_rejected_) return false;
    beams_[0].states.push_back(mix(beams_[0].states.back(), guess));
    ++accepted_;
    return true;
  }

  Decision decide() override {
    has_rejected_ = false;
    const int accepted = std::exchange(accepted_, 0);
    for (const Beam& beam : beams_) {
      if (beam.next_output != beam.length()) ADD_FAILURE() << "position " << beam.next_output << " was not shown";
    }
    if (on_decide) on_decide();
    if (decisions_left_-- == 0 || beams_[0].length() == max_length_) return {.accepted = accepted};
    Decision decision = random_ ? random_decision() : Decision{{{0, beams_[0].length(), {7}}}};
    std::vector<Beam> next;
    next.reserve(decision.next.size());
    for (const Continuation& one : decision.next)
      next.push_back(continued(beams_[one.parent], one, decision.outputs_from));
    beams_ = std::move(next);
    decision.accepted = accepted;
    if (make_draft) decision.draft = make_draft();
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
  std::function<Proposal()> make_draft;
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
    beam.next_output = outputs_from.value_or(std::max(0, beam.length() - 1));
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
  int accepted_ = 0;
  bool has_rejected_ = false;
  int decisions_left_;
  int width_;
  int max_length_;
  std::optional<std::minstd_rand> random_;
};

class HashingRunner : public Runner {
 public:
  explicit HashingRunner(const ModelTraits& traits) : traits_(traits) {}

  void encode(const EncoderSlice& slice) override {
    auto& policy = static_cast<CheckingPolicy&>(*slice.policy);
    EXPECT_EQ(slice.first, policy.encoded_stages);
    EXPECT_TRUE(slice.first == 0 || encoding_ == &policy) << "another encoder used the buffer in between";
    encoding_ = &policy;
    policy.encoded_stages += slice.count;
    if (policy.encoded_stages < traits_.encoder_stages) return;
    for (BlockId block : slice.cross_block_table) store.slots(block)[0] = policy.origin;
  }

  // Its guesses follow from their positions, and it often makes fewer than it is asked for.
  void draft(DraftJob& job) override {
    const std::span<Token> guesses = job.tokens.last(job.count);
    const auto first = static_cast<Token>(job.tokens.size() - guesses.size());
    job.count = std::min(job.count, first % 5);
    for (int at = 0; at < job.count; ++at) guesses[at] = (first + at) % 4 == 0 ? 1 : 2;
  }

  void decode(std::span<const Chunk> chunks) override {
    if (on_run) on_run(chunks);
    std::size_t tokens = 0;
    for (const Chunk& chunk : chunks) {
      compute(chunk);
      tokens += chunk.tokens.size();
    }
    if (tokens == 0 || std::cmp_greater(tokens, traits_.max_step_tokens)) ADD_FAILURE() << "a step of " << tokens;
  }

  EngineModel engine_model(const std::string& name) {
    return {.name = name,
            .traits = traits_,
            .runner = this,
            .stores = {&store, &window_store_, &state_store_},
            .identity = name};
  }

  FakeStore store;
  std::function<void(std::span<const Chunk>)> on_run;

 private:
  void compute(const Chunk& chunk) const {
    using execution::kBlockTokens;
    auto& policy = static_cast<CheckingPolicy&>(*chunk.policy);
    if (policy.encoded_stages != traits_.encoder_stages) ADD_FAILURE() << "decoding before the encoder is done";
    for (BlockId block : chunk.blocks.cross_table) {
      if (store.slots(block)[0] != policy.origin) ADD_FAILURE() << "a cross block was overwritten";
    }
    const auto slot = [&](int at) { return &store.slots(chunk.blocks.table[at / kBlockTokens])[at % kBlockTokens]; };
    // A slot holds a difference, so the state depends on every earlier slot.
    State state = policy.origin;
    for (int at = 0; at < chunk.position; ++at) {
      state += *slot(at);
      if (at > chunk.position - traits_.cache.window && window_slot(chunk, at) != state)
        ADD_FAILURE() << "the window is wrong at position " << at;
    }
    const bool has_state = traits_.cache.state_bytes > 0;
    if (has_state && chunk.position > 0 && state_store_.slots(chunk.blocks.state)[0] != state)
      ADD_FAILURE() << "the recurrent state is not that of position " << chunk.position;
    const int end = chunk.position + static_cast<int>(chunk.tokens.size());
    ASSERT_LE(end, std::ssize(chunk.blocks.table) * kBlockTokens);
    int position = chunk.position;
    for (const Token token : chunk.tokens) {
      *slot(position) = mix(state, token) - state;
      state += *slot(position);
      const bool is_wrong_guess = position >= end - chunk.drafted && !policy.accept_guess(token);
      if (position >= end - chunk.outputs && !is_wrong_guess) policy.observe(chunk.sequence, position, state);
      if (traits_.cache.window > 0) window_slot(chunk, position) = state;
      ++position;
      for (const StateSnapshot& snapshot : chunk.blocks.snapshots) {
        if (snapshot.position == position) state_store_.slots(snapshot.block)[0] = state;
      }
    }
    if (has_state) state_store_.slots(chunk.blocks.state)[0] = state;
  }

  State& window_slot(const Chunk& chunk, int position) const {
    const std::size_t index = position / execution::kBlockTokens;
    if (index >= chunk.blocks.window_table.size()) throw std::logic_error("a chunk outruns its window blocks");
    return window_store_.slots(chunk.blocks.window_table[index])[position % execution::kBlockTokens];
  }

  ModelTraits traits_;
  FakeStore window_store_;
  FakeStore state_store_;
  const Policy* encoding_ = nullptr;
};

}  // namespace quire::batch
