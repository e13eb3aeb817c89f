// Uses the parts of C++ that need support from the toolchain. Its output is the same as with g++.
#include <bits/stdc++.h>
using namespace std;
namespace fs = std::filesystem;

struct Noisy {
    string name;
    ~Noisy() { cout << "~" << name << ' '; }
};

struct Singular : domain_error {
    Singular() : domain_error("singular") {}
};

void throw_through(int depth) {
    Noisy noisy{to_string(depth)};
    if (depth == 0) throw Singular();
    throw_through(depth - 1);
}

void use_exceptions() {
    try {
        try {
            throw_through(2);
        } catch (int) {
            cout << "wrong handler";
        } catch (const logic_error &error) {
            cout << error.what() << ' ';
            throw;
        }
    } catch (...) {
        cout << "again\n";
    }

    long caught = 0;
    for (int i = 0; i < 100000; i++) {
        try {
            vector<int>(1).at(i);
        } catch (const out_of_range &) {
            caught++;
        }
    }
    try {
        cout << caught << ' ' << stol("12345678901") << ' ';
        stoi("none");
    } catch (const exception &error) {
        cout << error.what() << '\n';
    }
    try {
        rethrow_exception(make_exception_ptr(Singular()));
    } catch (const Singular &error) {
        cout << error.what() << '\n';
    }
}

void use_threads() {
    atomic<long> sum{0};
    vector<thread> threads;
    for (long i = 0; i < 4; i++) {
        threads.emplace_back([&sum, i] { sum += i << 33; });
    }
    for (auto &thread : threads) thread.join();
    auto failing = async(launch::async, [] { throw runtime_error("from a thread"); });
    try {
        failing.get();
    } catch (const runtime_error &error) {
        cout << sum << ' ' << error.what() << '\n';
    }
}

void use_files() {
    fs::create_directories("tree/branch");
    ofstream("tree/branch/leaf.txt") << setprecision(3) << 3.14159 << endl;
    fs::copy_file("tree/branch/leaf.txt", "tree/copy.txt");
    set<string> paths;
    for (auto &entry : fs::recursive_directory_iterator("tree")) paths.insert(entry.path());
    for (auto &path : paths) cout << path << ' ';
    cout << fs::file_size("tree/copy.txt") << ' ' << fs::remove_all("tree") << ' ' << fs::exists("tree") << '\n';
}

void use_unspecified_orders() {
    default_random_engine engine(7);
    vector<int> numbers(40);
    iota(numbers.begin(), numbers.end(), 0);
    shuffle(numbers.begin(), numbers.end(), engine);
    sort(numbers.begin(), numbers.end(), [](int one, int other) { return one % 3 < other % 3; });
    unordered_map<string, int> by_name;
    for (int number : numbers) by_name[to_string(number)] = uniform_int_distribution<>(1, 6)(engine);
    for (auto &[name, value] : by_name) cout << name << ':' << value << ' ';
    cout << normal_distribution<>()(engine) << ' ' << regex_replace("abbc", regex("b+"), "-") << '\n';
    random_device device;
    cout << (device() != device() || device() != device()) << '\n';
}

int main(int count, char **) {
    if (count > 1) thread(throw_through, 0).join();
    use_exceptions();
    use_threads();
    use_files();
    use_unspecified_orders();
}
