package main

func Example() {
	main()
	// Output:
	// attempt: backstop.decision=retry backstop.class=transient
	// attempt: backstop.decision=served
	// chat small: backstop.attempts=2 backstop.result=rescued
}
