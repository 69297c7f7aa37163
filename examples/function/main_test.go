package main

func Example() {
	main()
	// Output:
	// cached hits for otters <nil>
	// outcome: unknown stopped: true charges: 1
}
