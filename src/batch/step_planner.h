#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "batch/group.h"

namespace quire::batch {

// One call of a runner: a slice of an encoder, or chunks.
struct Step {
  int model = 0;
  std::optional<EncoderSlice> slice;
  std::vector<Chunk> chunks;
  std::vector<Group*> groups;  // in the order of their chunks

  // The chunks whose guesses the draft model is to fill in.
  struct Drafting {
    std::size_t chunk;
    DraftJob job;
  };
  std::vector<Drafting> draftings;
  double draft_seconds = 0;  // the part of the step's time that those took

  // First this, which cuts each of those chunks to the guesses that were made.
  void draft_on(Runner& runner);
  void run_on(Runner& runner) const;
};

// Chooses, among the groups that hold their blocks, which model runs next and how much it does.
//
// Models take turns by the time that they have used. A step is a slice of one encoder, or a batch that mixes decodes
// (one token each) with chunked prefills. While anybody waits for tokens, measured costs keep a step near a target
// time.
class StepPlanner {
 public:
  // Forgets what it measured of an earlier model of that number.
  void add_model(int index);

  // As Engine::set_contended().
  void set_contended(bool contended) { contended_ = contended; }

  // False when no group can run.
  bool plan(const Groups& running, Step& step);
  // Learns from the step that was planned last.
  void record(const Step& step, double seconds);

 private:
  struct ModelState {
    // The groups that could run now, by the part of the model that they need next, in order of admission.
    std::vector<Group*> decoder_queue;
    std::vector<Group*> encoder_queue;
    bool generating = false;  // whether any group in `decoder_queue` is past its prompt

    double seconds_used = 0;
    double seconds_waited = 0;  // with work to do, since its last step
    double encoder_lead = 0;    // seconds that its encoder has had more than its decoder, while both had work
    int encoders_in_a_row = 0;

    // Measured costs, empty until the first such step.
    std::optional<double> stage_seconds;
    std::optional<double> token_seconds;   // in a step that has a prefill
    std::optional<double> decode_seconds;  // in a step that has none

    bool has_work() const { return !decoder_queue.empty() || !encoder_queue.empty(); }
    bool has_stream() const { return generating && decoder_queue.front()->traits.streams; }
    Group* next_encoder() const;
    bool encoder_goes_first(const Group& encoder) const;
  };

  // A sequence with more than one token to compute.
  struct Prefill {
    Sequence* sequence;
    const RequestState* request;
  };

  // A sequence with one token to compute.
  struct Decode {
    Sequence* sequence;
    const Group* group;
    int decodes_ahead = 0;  // decodes of the same request that go before it
  };

  void find_runnable(const Groups& running);
  ModelState* choose_model();
  double target_seconds() const;
  void plan_slice(ModelState& model, Group& group, Step& step) const;
  void plan_chunks(ModelState& model, Step& step);
  void split_decodes_from_prefills(const ModelState& model);
  int schedule_decodes(const ModelState& model, int room);
  int decode_budget(const ModelState& model) const;
  int prefill_budget(const ModelState& model, int decodes) const;
  bool has_several_short_prompts(int max_step_tokens) const;
  void schedule_prefills(int budget, int max_step_tokens);

  std::vector<ModelState> models_;
  // Whether a stream runs beside another request, so that a long step would keep somebody waiting for tokens.
  bool latency_matters_ = false;
  bool contended_ = false;
  // Of the step being planned.
  std::vector<Prefill> prefills_;
  std::vector<Decode> decodes_;
  std::unordered_map<const RequestState*, int> backlogs_;  // the tokens that each request's prefills have to compute
  std::unordered_map<const RequestState*, int> decodes_of_request_;  // of the requests that have any
  std::uint64_t steps_ = 0;
};

}  // namespace quire::batch
