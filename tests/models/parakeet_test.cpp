// The tiny Parakeet checkpoints against what transformers gave for them.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "audio/dsp/standardised_mel.h"
#include "base/file.h"
#include "models/blueprint.h"
#include "models/parakeet/parakeet_pass.h"
#include "models/weights/safetensors.h"
#include "support/files.h"

namespace quire::models {
namespace {

// As in the script that made the checkpoints.
std::vector<float> looped_recording(std::size_t count) {
  constexpr std::size_t kHeaderBytes = 44;
  const std::string file =
      read_file("/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav");
  std::vector<std::int16_t> recording((file.size() - kHeaderBytes) / 2);
  std::memcpy(recording.data(), &file[kHeaderBytes], 2 * recording.size());
  std::vector<float> samples(count);
  for (std::size_t at = 0; at < count; ++at) samples[at] = static_cast<float>(recording[at % recording.size()]) / 32768;
  return samples;
}

// [clip]: one pass takes them all, so that what an earlier one leaves behind would show.
std::vector<std::vector<Emission>> emissions_for(const std::filesystem::path& folder, const nlohmann::json& clips,
                                                 const accel::BackendOptions& options) {
  const std::unique_ptr<accel::Backend> backend = accel::make_backend(options);
  Checkpoint checkpoint(folder, read_safetensors(folder, backend->math()), *backend);
  auto spec = std::get<ParakeetSpec>(read_blueprint(execution::Config::read(folder / "config.json"), checkpoint));
  PackedCache no_cache;
  const PackedLinears linears = LinearPacker(*backend, std::move(spec.linears), no_cache).finish();
  const DistanceKeys distances(*backend, spec.model.conformer.shape, spec.relative_k_proj, no_cache);
  const RelativeAttention attention(spec.model.conformer, distances);
  ParakeetPass pass(*backend, spec.model);
  const audio::StandardisedMel mel(spec.model.subsampling.mel_bins);
  std::vector<std::vector<Emission>> all;
  all.reserve(clips.size());
  for (const nlohmann::json& clip : clips) {
    pass.start(mel.features(looped_recording(clip.at("samples"))));
    for (int stage = 0; stage < pass.stages(); ++stage) pass.run_stage(*backend, linears, attention, stage);
    all.push_back(pass.take_emissions());
  }
  return all;
}

template <typename Value>
std::vector<Value> each(const std::vector<Emission>& emissions, Value Emission::*member) {
  std::vector<Value> values;
  values.reserve(emissions.size());
  for (const Emission& emission : emissions) values.push_back(emission.*member);
  return values;
}

class TinyParakeet : public ::testing::TestWithParam<const char*> {
 protected:
  TinyParakeet() { std::reverse(clips.begin(), clips.end()); }

  const std::filesystem::path folder = testing::fixture("parakeet") / GetParam();
  nlohmann::json clips = nlohmann::json::parse(read_file(folder / "expected.json")).at("clips");  // the longest first
};

TEST_P(TinyParakeet, EmitsWhatTransformersDoes) {
  for (const accel::Isa isa : accel::supported_isas()) {
    const auto all = emissions_for(folder, clips, {.precision = execution::Precision::fp32, .threads = 2, .isa = isa});
    for (std::size_t index = 0; index < all.size(); ++index) {
      const nlohmann::json& clip = clips[index];
      SCOPED_TRACE(fmt::format("{}, {} samples", name_of(isa), clip.at("samples").get<int>()));
      ASSERT_EQ(each(all[index], &Emission::token), clip.at("tokens").get<Tokens>());
      EXPECT_EQ(each(all[index], &Emission::frame), clip.at("frames").get<std::vector<int>>());
      for (std::size_t at = 0; at < all[index].size(); ++at)
        EXPECT_NEAR(all[index][at].logprob, clip.at("logprobs").at(at).get<float>(), 1e-3);
    }
  }
}

TEST_P(TinyParakeet, GivesTheSameBitsOnAnyNumberOfThreadsAndAfterAnyOtherWindow) {
  const auto alone = emissions_for(folder, nlohmann::json::array({clips[1]}), {.threads = 1}).front();
  ASSERT_FALSE(alone.empty());
  for (const int threads : {2, 3}) {
    const auto later = emissions_for(folder, clips, {.threads = threads})[1];
    EXPECT_EQ(each(later, &Emission::logprob), each(alone, &Emission::logprob));
  }
}

INSTANTIATE_TEST_SUITE_P(, TinyParakeet, ::testing::Values("multilingual", "english"));

}  // namespace
}  // namespace quire::models
