#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "models/families/parts/family.h"
#include "models/families/parts/rotary.h"

namespace quire::models {

// What transformers assumes for the fields that a family's config leaves out, and how the family spells them.
struct FamilyDefaults {
  int layers = 32;
  int width = 4096;
  int query_heads = 32;
  std::optional<int> kv_heads;   // else one for each query head
  std::optional<int> head_size;  // else the heads divide the width
  int ffn_width = 11008;
  int vocabulary = 32000;
  int context = 2048;
  double epsilon = 1e-6;
  bool tied = false;
  float gain_offset = 0;  // that is added to the norms' stored gains
  std::string_view epsilon_key = "rms_norm_eps";
  std::string_view activation_key = "hidden_act";
  std::string_view activation = "silu";
};

struct AttentionOptions {
  std::optional<int> rope = 0;
  int window = 0;
  std::optional<int> kv_heads;  // these two where they are not the config's
  std::optional<int> head_size;
  std::optional<float> scale;
  bool qkv_bias = false;
  bool output_bias = false;
  bool head_norms = false;
  bool gated = false;  // q_proj has a gate after each head
  accel::AttentionInput input = accel::AttentionInput::qkv;
  bool residual = true;
  std::string input_norm = "input_layernorm";
  std::string fused_name = "self_attn.qkv_proj";
  std::string output_name = "o_proj";
  std::string head_norm_suffix = "_norm";
};

struct MlpNames {
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string down = "down_proj";
};

struct MlpOptions {
  std::optional<int> width;  // where it is not the config's
  bool bias = false;
  bool residual = true;
  std::string input_norm = "post_attention_layernorm";
  std::string prefix = "mlp.";
  MlpNames names;
};

// Describes a decoder with RMS norms and gated feed-forward layers, a layer at a time. The names that its calls take
// are within the layer that is being described.
class DecoderBuilder {
 public:
  DecoderBuilder(const execution::Config& config, Checkpoint& checkpoint, const FamilyDefaults& defaults);

  // As the config gives it, which some layers may depart from.
  const TransformerShape& shape() const { return shape_; }
  int context() const { return model.decoder.context; }
  std::string in_layer(std::string_view name) const;

  // From the config's one set of RoPE settings.
  void add_rope(const RopeOptions& options = {});
  accel::Norm norm(std::string_view name, std::optional<int> size = {});
  accel::Norm gainless_norm(int size) const;
  accel::Projection projection(std::string_view name, int outputs, int inputs, bool biased = false);
  // The projections `names` side by side, or the same cut out of `fused` if the checkpoint has that.
  std::vector<accel::Projection> projections(std::string_view fused,
                                             const std::vector<std::pair<std::string, int>>& names,
                                             bool biased = false);
  // A depthwise convolution's, as [taps][channels].
  std::vector<float> convolution_weights(std::string_view name, int channels, int taps);
  // Returns the offset of that many floats of a sequence's state.
  std::size_t add_state(std::size_t floats);

  SelfAttention attention(const AttentionOptions& options);
  Mlp mlp(const MlpOptions& options = {});
  // A layer of those two alone.
  void add_usual_layer(const AttentionOptions& attention_options, const MlpOptions& mlp_options = {});
  // Also starts the next layer.
  void add_layer(DecoderLayer layer);

  LanguageModelSpec finish(const std::string& final_norm = "norm") &&;

  const execution::Config& config;
  Checkpoint& checkpoint;
  float epsilon;
  const accel::Activation activation;
  LanguageModelSpec model;

 private:
  accel::Norm norm_named(const std::string& name, int size);
  int place_in_cache(const AttentionOptions& options, int kv_heads, int head_size);

  TransformerShape shape_;
  float gain_offset_;
  // The layers so far that store K and V.
  int full_layers_ = 0;
  int window_layers_ = 0;
};

}  // namespace quire::models
