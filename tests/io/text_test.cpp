// Lines, tables and numbers.

#include <fmt/format.h>
#include <sys/resource.h>

#include <bit>
#include <cmath>
#include <csignal>

#include "core/random.hpp"
#include "io/table_reader.hpp"
#include "io/table_writer.hpp"
#include "support/counts.hpp"
#include "support/files.hpp"

namespace cellwarp::test {
namespace {

using ::testing::ElementsAre;
using Texts = std::vector<std::string>;

class TextFiles : public ::testing::Test {
 protected:
  Texts lines_of(const std::string& content) const {
    Texts lines;
    io::LineReader reader(folder.write("lines", content));
    for (std::string_view line; reader.next(line);) {
      lines.emplace_back(line);
    }
    return lines;
  }

  std::string bgzf(const std::string& content) const {
    io::OutputFile file(folder.path("content.gz"));
    file.write(content);
    file.close();
    return read_bytes(folder.path("content.gz"));
  }

  io::NumericTable numbers_of(const std::string& content) const {
    io::TableReader table(folder.write("table", content));
    return io::read_numeric_table(context, table);
  }

  const TemporaryFolder folder;
  const Context context{{.device = "cpu", .threads = 3}};
};

// "a\nb\n" from gzip and from zstd.
const std::string gzip_bytes(
    "\x1f\x8b\x08\0\0\0\0\0\0\x03\x4b\xe4\x4a\xe2\x02\0\x97\x2a\x57\x18\x04\0\0\0", 24);
const std::string zstd_bytes("\x28\xb5\x2f\xfd\x20\x04\x21\0\0a\nb\n", 13);

TEST_F(TextFiles, HaveTheSameLinesHoweverSaved) {
  for (const std::string& content : Texts{"a\nb\n", "a\nb", "a\r\nb\r\n", "a\rb\r", "\uFEFFa\nb\n",
                                          bgzf("a\nb\n"), gzip_bytes, zstd_bytes}) {
    EXPECT_THAT(lines_of(content), ElementsAre("a", "b"));
  }
  EXPECT_THAT(lines_of(gzip_bytes + gzip_bytes), ElementsAre("a", "b", "a", "b"));
  EXPECT_THAT(lines_of(""), ElementsAre());
  const std::string long_line(1'000'000, 'x');
  EXPECT_TRUE(lines_of(bgzf(long_line + "\n\ny")) == (Texts{long_line, "", "y"}));
}

TEST_F(TextFiles, FailWhereverTheCompressedDataIsCut) {
  for (const std::string& whole : {bgzf("a\nb\n"), gzip_bytes, zstd_bytes}) {
    for (std::size_t size = 4; size < whole.size(); ++size) {
      EXPECT_THAT([&] { lines_of(whole.substr(0, size)); }, refuses_with("truncated")) << size;
    }
  }
}

TEST_F(TextFiles, ReadAheadAcrossManyGzipMembers) {
  constexpr Index members = 1'200'000;  // More than one piece of text, and many buffers of input.
  std::string content;
  for (Index i = 0; i < members; ++i) {
    content += gzip_bytes;
  }
  io::LineReader reader(folder.write("many", content), 2);
  Index count = 0;
  for (std::string_view line; reader.next(line); ++count) {
    ASSERT_TRUE(line == (count % 2 == 0 ? "a" : "b"));
  }
  EXPECT_EQ(count, 2 * members);
}

TEST_F(TextFiles, BgzfHoldsBytesThatCannotBeCompressed) {
  Random random(1);
  std::string noise(200'000, ' ');
  std::ranges::generate(noise, [&] { return static_cast<char>(random.bits()); });
  EXPECT_TRUE(read_text(folder.write("noise.gz", bgzf(noise))) == noise);
}

TEST_F(TextFiles, ThatAreNotTextSayWhatTheyAre) {
  EXPECT_THAT([&] { lines_of("PK\x03\x04 workbook"); }, refuses_with("Save As"));
  EXPECT_THAT(
      [&] {
        lines_of(
            std::string("\xFF\xFE"
                        "a\0",
                        4));
      },
      refuses_with("UTF-16"));
  EXPECT_THAT([&] { io::LineReader(folder.path()); }, refuses_with("is a folder"));
  EXPECT_THAT([] { io::LineReader("data:,text"); }, refuses_with("No such file"));
}

TEST_F(TextFiles, TablesReadTheSameHoweverSaved) {
  for (const char* content : {
           "id\tage\tdose\tsite\n007\t34\t0.5\tSt \"A\", x\n7\tNA\t1e-04\tB\n",
           "age\tdose\tsite\n007\t34\t0.5\tSt \"A\", x\n7\tNA\t1e-04\tB\n",
           "\"age\" \"dose\" \"site\"\n\"007\" 34 0.5 \"St \\\"A\\\", x\"\n\"7\"  NA 1e-04 \"B\"\n",
           ",age,dose,site\r\n007,34.0,0.5,\"St \"\"A\"\", x\"\r\n7,,0.0001,B\r\n,,,\r\n",
           "\xEF\xBB\xBFID;Age;DOSE;Site\n007;34;0,5;\"St \"\"A\"\", x\"\n7;;0,0001;B\n",
           "sep=;\nDonors of 2024;;;\n;;;\nid;age;dose;site;\n\n007; 34 ;+0,5;\"St \"\"A\"\", "
           "x\";\n7;#N/A;1E-4;B;\n",
           "Donors, second batch\nid,age,dose,site\n007,34,.5,\"St \"\"A\"\", x\"\n7,NaN,0.0001,B",
           "## by hand\n# really\n#id\tage\tdose\tsite\n007\t34\t0.5\tSt \"A\", "
           "x\t\n7\t\t1e-4\tB\t\t\n",
       }) {
    SCOPED_TRACE(content);
    io::TableReader table(folder.write("table", content));
    ASSERT_EQ(table.header().size(), 4U);
    ASSERT_TRUE(table.next());
    EXPECT_EQ(table.text(0), "007");
    EXPECT_EQ(table.integer(table.column("age")), 34);
    EXPECT_EQ(table.number(table.column("dose")), 0.5);
    EXPECT_EQ(table.text(table.column("site")), "St \"A\", x");
    ASSERT_TRUE(table.next());
    EXPECT_TRUE(std::isnan(table.number(1)));
    EXPECT_EQ(table.number(2), 1e-4);
    EXPECT_FALSE(table.next());
  }
}

TEST_F(TextFiles, TitlesAreToldFromShortHeaders) {
  EXPECT_THAT(numbers_of("age\na\t1\nb\t2\n").column_names, ElementsAre("age"));
  EXPECT_THAT(numbers_of("Ages\nid\tage\na\t1\nb\t2\n").column_names, ElementsAre("age"));
  EXPECT_THAT(numbers_of("id\t1\t2\na\t1\t5\n").column_names, ElementsAre("1", "2"));
}

TEST_F(TextFiles, ATypesetMinusIsAMinus) {
  EXPECT_EQ(numbers_of("id\tx\na\t\u22121.5\n").values(0, 0), -1.5);
}

TEST_F(TextFiles, BadTablesNameTheLineAndTheValue) {
  EXPECT_THAT([&] { numbers_of("id\tx\na\t1\n\nb\t3 kg\n"); },
              refuses_with("line 4: '3 kg' in column 'x'"));
  EXPECT_THAT([&] { numbers_of("id\tx\na\t1,234\n"); }, refuses_with("ambiguous"));
  EXPECT_THAT([&] { numbers_of("id;x\na;0,5\nb;1.234\n"); }, refuses_with("ambiguous"));
  EXPECT_THAT([&] { numbers_of("id;x\na;400\nb;1.200\n"); }, refuses_with("ambiguous"));
  EXPECT_THAT([&] { numbers_of("id,x,y\na,1,2\nb,1,2\nc,1"); },
              refuses_with("line 4: the row has 2 fields"));
  EXPECT_THAT([&] { numbers_of("id,x\na,1\n\"b,2\nc,3\n"); },
              refuses_with("line 3: a quoted field"));
  EXPECT_THAT([&] { numbers_of("\n\n"); }, refuses_with("empty"));
  EXPECT_THAT([&] { io::TableReader(folder.write("t", "id,CD4+\na,1\n")).column("CD4-"); },
              refuses_with("'id', 'CD4+'"));
  EXPECT_THAT([&] { io::TableReader(folder.write("t", "id,x,x\na,1,2\n")).column("x"); },
              refuses_with("more than one"));
  EXPECT_THAT([&] { io::read_metadata(folder.write("t", "id,x\na,1\na,2\n")); },
              refuses_with("line 3: 'a'"));
}

TEST_F(TextFiles, NumbersInMetadataCanStillBeIdentifiers) {
  const io::Metadata table =
      io::read_metadata(folder.write("t", "cell,donor,type\nNA,007,T\nb,7,NA\nc,7,B\n"));
  EXPECT_THAT(table.ids, ElementsAre("NA", "b", "c"));
  EXPECT_THAT(table.columns[0].factor().levels, ElementsAre("007", "7"));
  EXPECT_THAT(table.columns[0].numbers(), ElementsAre(7, 7, 7));
  EXPECT_THAT(table.columns[1].labels(), ElementsAre("T", "", "B"));
  EXPECT_THAT([&] { table.columns[1].numbers(); }, refuses_with("'B'"));
  EXPECT_THAT(Column("batch", {10.0, 2.0, NAN}).labels(), ElementsAre("10", "2", ""));
}

TEST(NumberFormat, AgreesWithPrintf) {
  std::array<char, io::max_number_bytes> buffer{};
  const auto formatted = [&](double value) {
    return std::string(buffer.data(), io::format_number(buffer.data(), value));
  };
  Random random(1);
  for (int i = 0; i < 200'000; ++i) {
    const double value = i % 2 == 0 ? std::bit_cast<double>(random.bits())
                                    : random.normal() * std::pow(10.0, i % 15 - 8);
    if (std::isfinite(value) && (value != std::trunc(value) || std::abs(value) > 1e15)) {
      ASSERT_EQ(formatted(value), fmt::format("{:.7g}", value));
    }
    const Index whole = static_cast<Index>(random.bits()) >> random.below(64);
    ASSERT_EQ(std::string(buffer.data(), io::format_integer(buffer.data(), whole)),
              std::to_string(whole));
  }
  const std::vector<std::pair<double, std::string>> cases = {
      {0, "0"},           {-1, "-1"},           {100, "100"},
      {0.3F, "0.3"},      {9.99999996, "10"},   {0.0001, "0.0001"},
      {0.00001, "1e-05"}, {9999999.6, "1e+07"}, {123456789012, "123456789012"},
      {NAN, "NA"},        {-INFINITY, "-Inf"},  {5e-324, "4.940656e-324"}};
  for (const auto& [value, text] : cases) {
    EXPECT_EQ(formatted(value), text);
  }
}

TEST_F(TextFiles, WrittenTextStaysOneFieldAndNoFormula) {
  const Texts names = {"plain",    "tab\there", "line\nbreak", "\"quoted\"",
                       "=SUM(A1)", "-",         "-5",          "NA"};
  const Matrix<float> values(std::ssize(names), 1, 2.5F);
  io::write_matrix(context, folder.path("t.tsv"), "name", names, Texts{"x"}, values.view());
  EXPECT_THAT(read_text(folder.path("t.tsv")),
              ::testing::HasSubstr("\n'=SUM(A1)\t2.5\n-\t2.5\n-5\t"));
  EXPECT_EQ(numbers_of(read_text(folder.path("t.tsv"))).text[0], names);
}

TEST_F(TextFiles, WrittenBytesDependOnNeitherThreadsNorBatches) {
  constexpr Index rows = 60'000;
  const auto write = [&](const std::string& name, int threads, Index batch) {
    const Context writing({.device = "cpu", .threads = threads});
    io::TableWriter table(writing, folder.path(name), {"row", "a", "b"});
    for (Index first = 0; first < rows; first += batch) {
      table.write_rows(batch, [&](Index i, io::Row& row) {
        row.integer(first + i).exact(std::sqrt(first + i)).missing();
      });
    }
    table.close();
    return read_bytes(folder.path(name));
  };
  const std::string compressed = write("one.tsv.gz", 1, rows);
  EXPECT_TRUE(compressed == write("many.tsv.gz", 4, rows / 2));
  EXPECT_TRUE(read_text(folder.path("one.tsv.gz")) == write("plain.tsv", 3, rows));
  const io::NumericTable table = numbers_of(compressed);
  ASSERT_EQ(table.values.rows(), rows);
  for (Index i = 0; i < rows; ++i) {
    ASSERT_EQ(table.values(i, 0), std::sqrt(i));
  }
}

TEST_F(TextFiles, WriteErrorsReachTheCaller) {
  const auto write = [&](const io::TableWriter::Formatter& format) {
    io::TableWriter table(context, folder.path("t.tsv.gz"), {"x"});
    table.write_rows(500'000, format);
    table.close();
  };
  const auto fail_midway = [](Index i, io::Row& row) {
    row.integer(i == 70'000 ? throw InputError("midway") : i);
  };
  EXPECT_THAT([&] { write(fail_midway); }, refuses_with("midway"));

  // A limit on the size of files stands in for a full disk.
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{100'000, usual.rlim_max};
  const auto usual_handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  std::string message;
  try {
    write([](Index i, io::Row& row) { row.integer(i * i); });
  } catch (const std::system_error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, usual_handler);
  EXPECT_THAT(message, ::testing::HasSubstr("cannot write " + folder.path("t.tsv.gz")));
}

}  // namespace
}  // namespace cellwarp::test
