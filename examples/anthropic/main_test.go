package main

func Example() {
	main()
	// Output:
	// claude says hello
	// requests: 2
}
