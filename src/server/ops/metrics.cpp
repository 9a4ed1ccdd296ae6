#include "server/ops/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <mutex>
#include <vector>

#include "base/host.h"
#include "base/log.h"
#include "runtime/service.h"

namespace quire::server {
namespace {

using prometheus::MetricType;

constexpr std::array kOutcomeNames{"ok", "refused", "busy", "cancelled", "failed"};
constexpr double kNoLimit = std::numeric_limits<double>::infinity();

struct TimingFamily {
  const char* name;
  const char* help;
  bool per_step;  // milliseconds, where the others reach minutes
};

// In the order of Metrics::Timing.
constexpr std::array kTimingFamilies{
    TimingFamily{"quire_queue_time_seconds", "From a request's arrival to its admission.", false},
    TimingFamily{"quire_time_to_first_token_seconds", "From a request's arrival to its first output.", false},
    TimingFamily{"quire_inter_token_latency_seconds", "Between two tokens of one choice.", true},
    TimingFamily{"quire_request_duration_seconds", "From a request's arrival to the end of its reply.", false},
    TimingFamily{"quire_step_duration_seconds", "One step of the engine.", true},
};

prometheus::Histogram::BucketBoundaries buckets_of(const TimingFamily& family) {
  if (family.per_step) return {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10};
  return {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800};
}

// The series whose values are read when they are asked for.
class Scrape {
 public:
  explicit Scrape(std::vector<prometheus::MetricFamily>& families) : families_(families) {}

  Scrape& family(const std::string& name, const char* help, MetricType type = MetricType::Gauge) {
    families_.push_back({"quire_" + name, help, type, {}});
    return *this;
  }

  template <typename Number>
  void add(Number value, std::vector<prometheus::ClientMetric::Label> labels = {}) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.gauge.value = static_cast<double>(value);
    metric.counter.value = metric.gauge.value;
  }

 private:
  std::vector<prometheus::MetricFamily>& families_;
};

double or_no_limit(std::optional<Bytes> bytes) { return bytes ? static_cast<double>(*bytes) : kNoLimit; }

void read_gateway_gauges(Scrape& scrape, const batch::Snapshot& pool) {
  scrape.family("requests_running", "Requests that the engine is working on.").add(pool.requests_running);
  scrape.family("requests_waiting", "Requests that wait, preempted ones included.").add(pool.requests_waiting);
  const double ratio = static_cast<double>(pool.active_bytes) / std::max(or_no_limit(pool.budget), 1.0);
  scrape.family("kv_usage_ratio", "Active KV bytes over the budget; 0 with no budget.").add(std::min(ratio, 1.0));
}

void read_memory(Scrape& scrape, runtime::Service& service, const batch::Snapshot& pool) {
  scrape.family("kv_budget_bytes", "The KV budget of all models.").add(or_no_limit(pool.budget));
  scrape.family("kv_budget_failed_open", "1 when the automatic budget has no estimate, and so no cap.")
      .add(service.budget_failed_open());
  scrape.family("memory_limit_bytes", "The value of --memory-limit.").add(or_no_limit(service.memory_limit()));
  scrape.family("kv_bytes", "KV blocks that requests hold (active) or that the prefix cache keeps (cached).");
  for (const auto& model : pool.models) {
    scrape.add(model.active_bytes, {{"model", model.name}, {"state", "active"}});
    scrape.add(model.cached_bytes, {{"model", model.name}, {"state", "cached"}});
  }
  scrape.family("memory_bytes", "Memory that each model holds.");
  for (const auto& model : service.loaded()) {
    const auto blocks = std::ranges::find(pool.models, model->index, &batch::Snapshot::Model::index);
    const Bytes kv_bytes = blocks == pool.models.end() ? 0 : blocks->active_bytes + blocks->cached_bytes;
    scrape.add(model->weight_bytes, {{"kind", "weights"}, {"model", model->name}});
    scrape.add(model->scratch_bytes, {{"kind", "scratch"}, {"model", model->name}});
    scrape.add(kv_bytes, {{"kind", "kv"}, {"model", model->name}});
  }
  scrape.family("prefix_disk_bytes", "What --prefix-cache-dir holds.").add(pool.disk_bytes);
  scrape.family("restored_tokens_total", "Tokens whose KV came from --prefix-cache-dir.", MetricType::Counter);
  for (const auto& model : pool.models) scrape.add(model.restored_tokens, {{"model", model.name}});
  scrape.family("preemptions_total", "Sequences that gave up their blocks, to resume later.", MetricType::Counter);
  for (const auto& model : pool.models) scrape.add(model.preemptions, {{"model", model.name}});
  scrape.family("drafted_tokens_total", "Guessed tokens that the model checked.", MetricType::Counter);
  for (const auto& model : pool.models) scrape.add(model.drafted_tokens, {{"model", model.name}});
  scrape.family("accepted_tokens_total", "Guessed tokens that were right.", MetricType::Counter);
  for (const auto& model : pool.models) scrape.add(model.accepted_tokens, {{"model", model.name}});
}

void read_ledger(Scrape& scrape, const Ledger& ledger) {
  scrape.family("ledger_bytes", "What is leased from each account of the ledger.");
  for (const Account account : kAccounts)
    scrape.add(ledger.used(account), {{"account", std::string(name_of(account))}});
  scrape.family("ledger_capacity_bytes", "What each account of the ledger can lease.");
  for (const Account account : kAccounts) {
    scrape.add(ledger.capacity(account), {{"account", std::string(name_of(account))}});
  }
}

void read_device(Scrape& scrape, const runtime::Service& service) {
  const accel::DeviceUsage device = service.device_usage().value_or(accel::DeviceUsage{});
  scrape.family("board_submissions_total", "Submissions to the board's device.", MetricType::Counter)
      .add(device.traffic.submissions);
  if (device.name.empty()) return;
  scrape.family("board_uploaded_bytes_total", "Sent to the board's device.", MetricType::Counter)
      .add(device.traffic.uploaded);
  scrape.family("board_downloaded_bytes_total", "Read back from the board's device.", MetricType::Counter)
      .add(device.traffic.downloaded);
  scrape.family("board_waiting_seconds_total", "Spent waiting for the board's device.", MetricType::Counter)
      .add(device.traffic.waiting_seconds);
  scrape.family("board_pool_limit_bytes", "The value of --board-pool.").add(device.pool_limit);
  scrape.family("board_pool_used_bytes", "The board's pool in use, staging, scratch and KV blocks included.")
      .add(device.pool_used);
  scrape.family("board_pool_bytes", "What each model takes of the board's pool.");
  for (const auto& model : service.loaded()) scrape.add(model->device_bytes, {{"model", model->name}});
}

}  // namespace

const char* name_of(Outcome outcome) { return kOutcomeNames.at(static_cast<std::size_t>(outcome)); }

struct Metrics::Series {
  using Outcomes = std::array<prometheus::Counter*, kOutcomeNames.size()>;
  struct Model {
    Outcomes requests;
    prometheus::Counter* prompt_tokens;
    prometheus::Counter* cached_tokens;
    prometheus::Counter* generated_tokens;
    prometheus::Counter* audio_seconds;
    prometheus::Counter* loads;
    prometheus::Counter* live_passes;
    prometheus::Counter* skipped_live_passes;
    std::array<prometheus::Histogram*, kTimingFamilies.size()> timings;
  };

  prometheus::Counter* counter(const char* name, const char* help, const prometheus::Labels& labels) {
    return &prometheus::BuildCounter().Name(name).Help(help).Register(registry).Add(labels);
  }

  Outcomes outcomes_of(const std::string& model) {
    Outcomes outcomes{};
    for (std::size_t outcome = 0; outcome < outcomes.size(); ++outcome) {
      outcomes[outcome] = counter("quire_requests_total", "Requests that have ended.",
                                  {{"model", model}, {"outcome", kOutcomeNames[outcome]}});
    }
    return outcomes;
  }

  Model make_model(const std::string& name) {
    const prometheus::Labels labels{{"model", name}};
    Model model{outcomes_of(name),
                counter("quire_prompt_tokens_total", "Prompt tokens, cached ones included.", labels),
                counter("quire_cached_tokens_total", "Prompt tokens that came from the prefix cache.", labels),
                counter("quire_generated_tokens_total", "Tokens generated.", labels),
                counter("quire_audio_seconds_total", "Audio transcribed.", labels),
                counter("quire_model_loads_total", "Times that the model was loaded.", labels),
                counter("quire_live_passes_total", "Partial passes of live text that were done.", labels),
                counter("quire_live_passes_skipped_total", "Partial passes that gave way to other work.", labels),
                {}};
    for (std::size_t timing = 0; timing < model.timings.size(); ++timing) {
      const TimingFamily& family = kTimingFamilies[timing];
      auto& histograms = prometheus::BuildHistogram().Name(family.name).Help(family.help).Register(registry);
      model.timings[timing] = &histograms.Add(labels, buckets_of(family));
    }
    return model;
  }

  // Null before its first load.
  const Model* find(int model) {
    const std::scoped_lock lock(mutex);
    const auto found = models.find(model);
    return found == models.end() ? nullptr : &found->second;
  }

  prometheus::Registry registry;
  Outcomes without_model = outcomes_of("");
  std::mutex mutex;
  std::map<int, Model> models;
};

Metrics::Metrics() : series_(std::make_unique<Series>()) {}
Metrics::~Metrics() = default;

void Metrics::attach(runtime::Service& service) {
  service.engine().observe_steps([this](int model, Seconds elapsed) { observe(model, Timing::step, elapsed); });
}

void Metrics::count_load(int model, const std::string& name) {
  const std::scoped_lock lock(series_->mutex);
  if (!series_->models.contains(model)) series_->models.emplace(model, series_->make_model(name));
  series_->models.at(model).loads->Increment();
}

void Metrics::observe(int model, Timing timing, Seconds elapsed) {
  if (const Series::Model* series = series_->find(model))
    series->timings.at(static_cast<std::size_t>(timing))->Observe(elapsed.count());
}

void Metrics::count(int model, const Usage& usage) {
  const Series::Model* series = series_->find(model);
  if (series == nullptr) return;
  series->prompt_tokens->Increment(static_cast<double>(usage.prompt_tokens));
  series->cached_tokens->Increment(static_cast<double>(usage.cached_tokens));
  series->generated_tokens->Increment(static_cast<double>(usage.generated_tokens));
  series->audio_seconds->Increment(usage.audio_seconds);
}

void Metrics::count_live_pass(int model, bool done) {
  if (const Series::Model* series = series_->find(model))
    (done ? series->live_passes : series->skipped_live_passes)->Increment();
}

void Metrics::count_request(std::optional<int> model, Outcome outcome) {
  const Series::Model* series = model ? series_->find(*model) : nullptr;
  const auto& outcomes = series != nullptr ? series->requests : series_->without_model;
  outcomes.at(static_cast<std::size_t>(outcome))->Increment();
}

std::string Metrics::render(runtime::Service* service, int connections) const {
  std::vector<prometheus::MetricFamily> families = series_->registry.Collect();
  Scrape scrape(families);
  const batch::Snapshot pool = service != nullptr ? service->engine().snapshot() : batch::Snapshot{};
  read_gateway_gauges(scrape, pool);
  if (service != nullptr) read_memory(scrape, *service, pool);
  if (service != nullptr) read_ledger(scrape, *service->ledger());
  if (service != nullptr) read_device(scrape, *service);
  if (const auto resident = resident_memory()) {
    scrape.family("resident_bytes", "Resident memory of the process.").add(*resident);
  }
  if (const auto available = available_memory()) {
    scrape.family("host_available_bytes", "What the host and the cgroup have left, whatever --memory-limit is.")
        .add(*available);
  }
  scrape.family("log_lines_dropped_total", "Log lines that stderr did not take.", MetricType::Counter)
      .add(dropped_log_lines());
  scrape.family("connections", "Open client connections.").add(connections);
  const Bytes request_bytes =
      service == nullptr ? 0
                         : service->ledger()->used(Account::requests) + service->ledger()->used(Account::recordings);
  scrape.family("request_memory_bytes", "Memory leased by requests, beside their KV.").add(request_bytes);
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace quire::server
