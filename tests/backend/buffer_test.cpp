#include "backend/buffer.hpp"

#include <gmock/gmock.h>

#include <numeric>

#include "core/random_matrix.hpp"
#include "support/devices.hpp"

namespace cellwarp {
namespace {

using Buffers = test::DeviceTest;

TEST_P(Buffers, CarryAPartOfAMatrixThereAndBack) {
  const Matrix<float> source = random_normal_matrix<float>(9, 7, Random(1));
  Matrix<float> target(9, 7, 0);
  const DeviceInput<float> input(backend(), source.view().row_range(2, 4).col_range(1, 3));
  const DeviceOutput<float> output(backend(), target.view().row_range(2, 4).col_range(1, 3));
  copy(backend(), input.matrix(), output.matrix());
  output.fetch();

  for (Index i = 0; i < 9; ++i) {
    for (Index j = 0; j < 7; ++j) {
      const bool inside = i >= 2 && i < 6 && j >= 1 && j < 4;
      EXPECT_EQ(target(i, j), inside ? source(i, j) : 0);
    }
  }
}

TEST_P(Buffers, CarryMoreThanTheirStagingHolds) {
  Array<std::int32_t> source(9'000'001);
  std::iota(source.begin(), source.end(), 0);
  EXPECT_TRUE(to_host(backend(), to_device(backend(), source).span()) == source);
  EXPECT_TRUE(to_host(backend(), DeviceInput<std::int32_t>(backend(), source).span()) == source);
}

TEST_P(Buffers, StartTheOffsetsOfARowRangeAtZero) {
  const SparseMatrix matrix = random_sparse_counts(10, 20, 0.4, 9, Random(1));
  const DeviceSparseInput input(backend(), matrix.view().row_range(3, 4));
  const Array<Index> offsets = to_host(backend(), input.view().offsets);
  const Array<float> values = to_host(backend(), input.view().values);

  ASSERT_EQ(offsets.size(), 5U);
  EXPECT_EQ(offsets[0], 0);
  const std::span last_row(values.data() + offsets[3], values.data() + offsets[4]);
  EXPECT_TRUE(std::ranges::equal(last_row, matrix.view().row_values(6)));
}

TEST_P(Buffers, MayBeEmptyOrZeroed) {
  DeviceBuffer<int> empty = to_device(backend(), std::vector<int>());
  empty.zero();
  EXPECT_TRUE(to_host(backend(), empty.span()).empty());

  DeviceBuffer<int> values = to_device(backend(), std::vector{1, 2, 3});
  values.zero();
  EXPECT_THAT(to_host(backend(), values.span()), ::testing::ElementsAre(0, 0, 0));
}

TEST_P(Buffers, ReportAFullGpuAndRecover) {
  if (device() == "cpu") {
    EXPECT_THROW(DeviceBuffer<char>(backend(), Index{1} << 60), std::bad_alloc);
  } else {
    EXPECT_THAT([&] { DeviceBuffer<char>(backend(), Index{1} << 41); },
                ::testing::ThrowsMessage<DeviceError>(::testing::HasSubstr("out of memory")));
  }
  EXPECT_EQ(to_host(backend(), to_device(backend(), std::vector{4}).span())[0], 4);
}

INSTANTIATE_ON_ALL_DEVICES(Buffers);

}  // namespace
}  // namespace cellwarp
