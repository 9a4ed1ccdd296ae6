#pragma once

#include <vector>

#include "batch/work.h"
#include "runtime/whisper/whisper_model.h"
#include "sampling/scores.h"

namespace quire::tasks {

struct Hypothesis {
  Tokens tokens;                // the last is the end token, unless the search had to cut it off
  std::vector<float> logprobs;  // [token]
  float logprob = 0;            // their sum
  bool loops = false;

  float average_logprob() const { return logprob / static_cast<float>(tokens.size()); }
};

// One attempt at a window's tokens: a beam search, which is greedy at width 1, or one sample at a temperature above 0.
class BeamSearch {
 public:
  struct Settings {
    int width;
    float temperature;
    int attempt;  // seeds the draws
    bool timestamps;
    bool stop_loops;
    int prefix_length;
    int max_tokens;
    int sound_end;            // a segment that closes at this frame or later is the last
    int empty_segment_limit;  // one that opens before this frame may not be left empty
  };

  BeamSearch(const runtime::WhisperFormat& format, const Settings& settings) : format_(format), settings_(settings) {}

  std::optional<sampling::ScoreNeeds> needs(int sequence) const;
  void observe(int sequence, sampling::Scores& scores);
  // The next sequences, or none when the search is over.
  std::vector<batch::Continuation> advance();
  const Hypothesis& best() const;

 private:
  struct Candidate {
    int parent;
    Token token;
    float logprob;  // of the whole sequence
  };

  bool is_greedy() const { return settings_.width == 1 && settings_.temperature == 0; }
  std::vector<sampling::TokenRange> forbidden(const Tokens& tokens, Token size) const;
  bool must_emit_text(const Tokens& tokens) const;
  bool conclude(Hypothesis& hypothesis) const;

  const runtime::WhisperFormat& format_;
  Settings settings_;
  std::vector<Hypothesis> live_{1};
  std::vector<Candidate> candidates_;
  std::vector<Hypothesis> finished_;
};

}  // namespace quire::tasks
