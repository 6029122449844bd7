#include "cellwarp/context.hpp"

#include <gmock/gmock.h>

#include <thread>

#include "core/stage.hpp"

namespace cellwarp {
namespace {

using ::testing::ElementsAre;
using ::testing::Key;
using ::testing::Pair;

struct RecordingSink final : ProgressSink {
  void progress(std::string_view /*stage*/, Index done, Index /*total*/) override {
    steps.push_back(done);
  }
  void notice(std::string_view message) override { notices.emplace_back(message); }

  std::vector<Index> steps;
  std::vector<std::string> notices;
};

TEST(Context, RefusesOptionsThatItCannotHonour) {
  for (const char* device : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:4096"}) {
    EXPECT_THROW(Context({.device = device}), InputError) << device;
  }
  EXPECT_THROW(Context({.device = "cpu", .threads = -1}), InputError);
  EXPECT_THROW(Context({.device = "cpu", .scratch = "no/such/folder"}), InputError);
}

TEST(Context, LogsStagesNoticesAndDrops) {
  RecordingSink sink;
  const Context context({.device = "cpu", .progress = &sink});
  {
    Stage outer(context, "fit", 5);
    outer.advance(2);
    const Stage inner(context, "read");
    std::thread([&] { const Stage background(context, "prefetch"); }).join();
    outer.advance(3);
  }
  context.notice("hello");
  context.count_dropped("genes", 2);
  context.count_dropped("genes", 3);
  context.count_dropped("cells", 0);

  EXPECT_THAT(sink.steps, ElementsAre(2, 5));
  EXPECT_THAT(sink.notices, ElementsAre("hello"));
  EXPECT_THAT(context.log().seconds, ElementsAre(Key("fit"), Key("read")));
  EXPECT_THAT(context.log().dropped, ElementsAre(Pair("genes", 5)));
}

TEST(Context, CancelsAtTheNextStep) {
  std::atomic<bool> cancel = false;
  const Context context({.device = "cpu", .cancel = &cancel});
  Stage stage(context, "fit");
  stage.advance();
  cancel = true;
  EXPECT_THROW(stage.advance(), Cancelled);
}

}  // namespace
}  // namespace cellwarp
