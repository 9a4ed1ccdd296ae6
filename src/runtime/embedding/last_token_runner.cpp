#include "runtime/decoder_runner.h"
#include "runtime/embedding/pooled_model.h"
#include "runtime/embedding/pooling_policy.h"
#include "runtime/loader.h"

namespace quire::runtime {
namespace {

// Each input is a prompt that gets no reply, so it is chunked, cached and preempted as any other. Every policy that it
// serves must be a PoolingPolicy.
class LastTokenRunner final : public ModelRunner {
 public:
  LastTokenRunner(accel::Backend& backend, models::Decoder decoder, models::PackedLinears linears,
                  execution::KvMode mode, models::WeightFiles files)
      : backend_(backend),
        decoder_(std::move(decoder)),
        linears_(std::move(linears)),
        files_(std::move(files)),
        cache_(backend, decoder_, mode),
        pass_(backend, decoder_) {}

  batch::ModelTraits traits() const override {
    return {.cache = cache_.shape,
            .max_step_tokens = pass_.max_tokens(),
            .streams = false,
            .longest_short_sequence = decoder_.longest_short_sequence()};
  }
  batch::BlockStores stores() override { return {cache_.full.get(), cache_.window.get(), cache_.state.get()}; }

  void decode(std::span<const batch::Chunk> chunks) override {
    for (const auto& file : files_) file->require_intact();
    inputs_.clear();
    for (const batch::Chunk& chunk : chunks) inputs_.push_back(DecoderRunner::input_of(chunk));
    // The vector is one token's state, in which no rounding errors cancel out as they do in a mean.
    const auto linear = [this](models::LinearId id, accel::Rows input, accel::Rows output) {
      backend_.refined_linear(linears_[id], input, output);
    };
    const accel::HostRows states = backend_.read(
        pass_.run(backend_, {.apply = linear, .packed = &linears_}, {.inputs = inputs_, .cache = &cache_}));
    const std::size_t width = decoder_.shape.width;
    int row = 0;
    for (const batch::Chunk& chunk : chunks) {
      if (chunk.outputs == 0) continue;
      dynamic_cast<PoolingPolicy&>(*chunk.policy).observe(0, {states[row], width});
      ++row;
    }
  }

 private:
  accel::Backend& backend_;
  const models::Decoder decoder_;
  const models::PackedLinears linears_;
  const models::WeightFiles files_;
  const models::DecoderCache cache_;
  models::DecoderPass pass_;
  std::vector<models::SequenceInput> inputs_;
};

}  // namespace

LoadedModel load_kind(Loading& loading, models::LastTokenSpec spec) {
  models::Decoder& decoder = spec.model.decoder;
  loading.set_vocabulary(decoder.embed_tokens.rows);
  const ServedModel& served = loading.served;
  const InputFormat format(served.tokenizer, spec.modules, served.vocabulary, /*token_types=*/1);
  LoadedModel loaded;
  loaded.served = std::make_shared<EmbeddingModel>(served, format, decoder.shape.width, std::nullopt);

  models::PackedLinears linears = models::calibrate_and_pack_decoder(loading.backend, spec.model, loading.kv_mode,
                                                                     loading.calibration_passage(), loading.cache);
  loaded.runner = std::make_unique<LastTokenRunner>(loading.backend, std::move(decoder), std::move(linears),
                                                    loading.kv_mode, loading.checkpoint.finish_loading());
  return loaded;
}

}  // namespace quire::runtime
