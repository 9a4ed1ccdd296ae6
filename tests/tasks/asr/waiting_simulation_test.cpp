#include <gtest/gtest.h>

#include <list>
#include <map>
#include <random>

#include "batch/rig.h"
#include "tasks/asr/recording_memory.h"

// The ledger and the KV pool together, under seeded traffic: chats, clips with word times, wide requests, long files,
// and sessions that are mostly idle. Jobs take their memory in the order that the server's do.
namespace quire::tasks {
namespace {

constexpr int kText = 0;
constexpr int kSpeech = 1;

class WaitingSimulation {
 public:
  explicit WaitingSimulation(unsigned seed)
      : random_(seed), rig_({batch::text_traits(), batch::whisper_traits()}, {.kv_budget = 24 * page_bytes()}) {
    // The accounts under a limit of 768 MiB.
    ledger_->set_capacity(Account::clients, 24 * kMiB);
    ledger_->set_capacity(Account::recordings, 8 * kMiB);
    ledger_->set_capacity(Account::requests, 32 * kMiB);
  }

  void run(int arrivals) {
    while ((arrivals > 0 || !jobs_.empty()) && !::testing::Test::HasFailure()) {
      if (arrivals > 0 && jobs_.size() < kMostJobs && below(4) == 0) {
        arrive();
        --arrivals;
      }
      if (!jobs_.empty() && below(200) == 0) cancel(*std::next(jobs_.begin(), below(static_cast<int>(jobs_.size()))));
      step();
    }
    EXPECT_EQ(ledger_->used(Account::requests) + ledger_->used(Account::recordings), 0);
    EXPECT_EQ(rig_.scheduler.snapshot().active_bytes, 0);
  }

  std::map<std::string, int> seen;

 private:
  static constexpr std::size_t kMostJobs = 16;
  // Alone, a job needs under 300 steps, so none may need more than that for each job that can be ahead of it.
  static constexpr int kMostSteps = 300 * kMostJobs;

  struct Job {
    std::string kind;
    int arrival = 0;
    std::shared_ptr<batch::RequestState> request = std::make_shared<batch::RequestState>();
    batch::Work work;
    int groups_left = 1;  // to submit
    int in_engine = 0;
    std::unique_ptr<Lease> lease;           // of a short job
    bool granted = false;                   // of a short job
    std::unique_ptr<RecordingLeases> file;  // of a long one
  };

  int below(int bound) { return static_cast<int>(random_() % bound); }
  Bytes up_to(Bytes most) { return 1 + random_() % most; }

  void arrive() {
    const batch::Work window{.model = kSpeech, .prompt = {1}, .max_length = 64, .width = 1 + below(3)};
    const batch::Work chat{.model = kText, .prompt = batch::counting(1 + below(60), below(1000))};
    const int kind = below(20);
    if (kind < 8) return start("chats", chat, up_to(kMiB));
    if (kind < 11) return start("clips with word times", window, up_to(30 * kMiB));
    if (kind < 12) return start("long prompts", {.model = kText, .prompt = batch::counting(700)}, up_to(8 * kMiB));
    if (kind < 14) return start("wide requests", chat, up_to(30 * kMiB), /*groups=*/12);
    if (kind < 17) {
      open_or_close_a_session();
      return start("turns of sessions", below(2) == 0 ? chat : window, up_to(6 * kMiB));
    }
    Job& job = jobs_.emplace_back(Job{.kind = "long files", .arrival = steps_, .work = window, .groups_left = 8});
    job.work.background = true;
    job.file = std::make_unique<RecordingLeases>(ledger_, 3 * kMiB, below(2) == 0 ? 3 * kMiB : 23 * kMiB);
  }

  // Some sessions stay for good.
  void open_or_close_a_session() {
    if (sessions_.size() > 4 && below(3) == 0) return sessions_.pop_back();
    if (!sessions_.emplace_back(ledger_, Account::clients).try_resize(up_to(6 * kMiB))) sessions_.pop_back();
  }

  void start(std::string kind, batch::Work work, Bytes bytes, int groups = 1) {
    Job& job = jobs_.emplace_back(
        Job{.kind = std::move(kind), .arrival = steps_, .work = std::move(work), .groups_left = groups});
    job.lease = std::make_unique<Lease>(ledger_, Account::requests);
    job.lease->wait_for(bytes, [&job] { job.granted = true; });
    seen["waits for the ledger"] += !job.granted;
  }

  void cancel(Job& job) {
    job.groups_left = 0;
    rig_.scheduler.cancel(*job.request);
  }

  void submit(Job& job, const std::shared_ptr<std::unique_ptr<Lease>>& window_lease) {
    --job.groups_left;
    ++job.in_engine;
    rig_.add(job.work, below(20), job.request)->on_finish = [&job, window_lease](const batch::Ending&) {
      --job.in_engine;
      if (window_lease) window_lease->reset();
    };
  }

  void advance(Job& job) {
    while (job.granted && job.groups_left > 0) submit(job, nullptr);
    while (job.file && job.groups_left > 0 && job.in_engine < 6) {
      std::unique_ptr<Lease> lease = job.file->take_window([] {});
      if (!lease) break;
      submit(job, std::make_shared<std::unique_ptr<Lease>>(std::move(lease)));
    }
  }

  void step() {
    for (Job& job : jobs_) advance(job);
    const bool stepped = rig_.step();
    ++steps_;
    const std::size_t ended = jobs_.remove_if([this](const Job& job) {
      const bool over = job.groups_left == 0 && job.in_engine == 0;
      seen[job.kind] += over;
      return over;
    });
    const bool moved = stepped || ended > 0 || !rig_.plan.ended.empty();
    EXPECT_TRUE(moved || jobs_.empty()) << "everybody waits";
    if (!jobs_.empty()) {
      EXPECT_LT(steps_ - jobs_.front().arrival, kMostSteps) << jobs_.front().kind << " starve";
    }
    for (const Account account : kAccounts) EXPECT_LE(ledger_->used(account), ledger_->capacity(account));
  }

  std::mt19937 random_;
  const std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  std::list<Lease> sessions_;
  std::list<Job> jobs_;  // oldest first
  batch::Rig rig_;
  int steps_ = 0;
};

TEST(WaitingSimulation, NobodyWaitsForEver) {
  for (const unsigned seed : {1U, 2U}) {
    WaitingSimulation simulation(seed);
    simulation.run(1000);
    for (const char* what : {"chats", "clips with word times", "long prompts", "wide requests", "turns of sessions",
                             "long files", "waits for the ledger"}) {
      EXPECT_GT(simulation.seen[what], 25) << what;
    }
  }
}

}  // namespace
}  // namespace quire::tasks
